"""An image beside an HTML, XLSX or CSV file of the same name. These labels have no boxes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ml.datasets.settings import split_named
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes
from ml.recipes.table.core.table import Cell, Table
from ml.recipes.table.formats.csv_label import parse_csv
from ml.recipes.table.formats.folder import Folder, Labelled, UnreadSample
from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.formats.placing import with_accents_joined
from ml.recipes.table.formats.sources import LABEL_SUFFIXES, TableSource


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    yield folder.record(name, partial(_load, folder, name))


def find_images(folder: Folder, name: str) -> list[str]:
    label = folder.place(name)
    # `scan.png.html` is what `predict` writes where two images share a stem.
    endings = [""] if label.stem.lower().endswith(IMAGE_SUFFIXES) else IMAGE_SUFFIXES
    beside, apart = (
        [parent / f"{label.stem}{ending}" for ending in endings]
        for parent in (label.parent, label.parent.parent / "images")
    )
    return folder.find(name, beside) or folder.find(name, apart)


def _load(folder: Folder, name: str, notes: Notes) -> Labelled:
    label = folder.place(name)
    images = find_images(folder, name)
    if not images:
        raise BadRecord(f"it has no image beside it, such as {label.stem}.png")
    if len(images) > 1:
        raise BadRecord(f"it could be the label of {' or of '.join(images)}; keep one of them")
    image = folder.place(images[0])
    table = _parse(folder, name, notes)
    stems = dict.fromkeys((label.stem, image.stem))
    places = [label.with_name(stem + end) for stem in stems for end in LABEL_SUFFIXES["pairs"]]
    for rival in folder.find(name, places):
        if rival != name and find_images(folder, rival) == images:
            _compare(folder, name, table, rival, notes)
    split = split_named(*reversed(label.parent.parts))
    return Labelled(image.stem, folder.files.read(images[0]), table, split)


def _parse(folder: Folder, name: str, notes: Notes) -> Table:
    kind = name.rpartition(".")[2].lower()
    settings = folder.files.settings
    assert isinstance(settings, TableSource)
    if kind in ("xls", "xlsb", "ods"):
        raise BadRecord(f".{kind} files are not read; save it as .xlsx")
    data = folder.read_label(name)
    if kind in ("xlsx", "xlsm"):
        from ml.recipes.table.formats.workbook import parse_xlsx

        table = parse_xlsx(data, notes, settings.decimal)
    elif kind in ("csv", "tsv"):
        table = parse_csv(data, notes)
    else:
        return with_accents_joined(parse_html(data, notes))
    return with_accents_joined(replace(table, cells=tuple(map(_with_plain_spaces, table.cells))))


def _with_plain_spaces(cell: Cell) -> Cell:
    """No image shows the spaces around a value, or that a space is a no-break one."""
    text = cell.text.strip().replace("\xa0", " ").replace("\u202f", " ")
    lost = len(cell.text) - len(cell.text.lstrip())
    marks = tuple((min(max(0, offset - lost), len(text)), tag) for offset, tag in cell.marks)
    return cell if text == cell.text else replace(cell, text=text, marks=marks)


def _compare(folder: Folder, name: str, table: Table, rival: str, notes: Notes) -> None:
    try:
        other = _parse(folder, rival, set())
    except ValueError:
        return  # it is set aside for its own fault
    if _slots(other) != _slots(table):
        raise BadRecord(f"{rival} gives the same image another label; keep one of them")
    if other != table and name < rival:
        notes.add(
            "two labels of one image differ in their header rows, styles or spaces: "
            f"{rival} counts, and {name} does not"
        )


def _slots(table: Table) -> list[tuple[int, int, int, int, list[str]]]:
    return [(c.row, c.column, c.rowspan, c.colspan, c.text.split()) for c in table.cells]
