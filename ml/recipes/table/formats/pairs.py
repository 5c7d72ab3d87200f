"""An image beside an HTML, XLSX or CSV file of the same name. These labels have no boxes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ml.datasets.settings import split_named
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.core.table import Table
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.sources import LABEL_SUFFIXES, TableSource


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    yield folder.record(name, partial(_load, folder, name))


def _load(folder: Folder, name: str, notes: Notes) -> Labelled:
    label = folder.place(name)
    # `scan.png.html` is what `predict` writes where two images share a stem.
    endings = [""] if label.stem.lower().endswith(IMAGE_SUFFIXES) else IMAGE_SUFFIXES
    beside, apart = (
        [parent / f"{label.stem}{ending}" for ending in endings]
        for parent in (label.parent, label.parent.parent / "images")
    )
    images = folder.find(name, beside) or folder.find(name, apart)
    if not images:
        raise BadRecord(f"it has no image beside it, such as {label.stem}.png")
    if len(images) > 1:
        raise BadRecord(f"it could be the label of {' or of '.join(images)}; keep one of them")
    labels = folder.find(name, [label.with_suffix(ending) for ending in LABEL_SUFFIXES["pairs"]])
    table = _parse(folder, name, notes)
    for rival in labels:
        if rival != name and _differs(folder, rival, table):
            raise BadRecord(f"{rival} gives the same image another label; keep one of them")
    split = split_named(*reversed(label.parent.parts))
    image = folder.files.read(images[0])
    return Labelled(folder.place(images[0]).stem, image, table, split)


def _parse(folder: Folder, name: str, notes: Notes) -> Table:
    kind, settings = name.rpartition(".")[2].lower(), folder.files.settings
    assert isinstance(settings, TableSource)
    if kind in ("xls", "ods"):
        raise BadRecord(f".{kind} files are not read; save it as .xlsx")
    data = folder.read_label(name)
    if kind == "xlsx":
        from ml.recipes.table.formats.workbook import parse_xlsx

        return parse_xlsx(data, notes, settings.decimal)
    return parse_csv(data, notes) if kind in ("csv", "tsv") else parse_html(data, notes)


def _differs(folder: Folder, rival: str, table: Table) -> bool:
    try:
        return _slots(_parse(folder, rival, set())) != _slots(table)
    except ValueError:
        return False  # it is set aside for its own fault


def _slots(table: Table) -> list[tuple[int, int, int, int, list[str]]]:
    return [(c.row, c.column, c.rowspan, c.colspan, c.text.split()) for c in table.cells]
