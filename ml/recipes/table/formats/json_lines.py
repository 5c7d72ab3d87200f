"""One table on each line: PubTabNet, SynthTabNet, FinTabNet and PPOCRLabel."""

from __future__ import annotations

import io
from collections.abc import Iterator
from functools import partial

from ml.datasets.settings import SPLIT_NAMES
from ml.reading.encoding import wide_encoding
from ml.reading.parsing import Notes, decode_text, parse_json
from ml.recipes.table.core.limits import MAX_LABEL_BYTES
from ml.recipes.table.formats import fintabnet
from ml.recipes.table.formats.folder import (
    Folder,
    Labelled,
    UnreadSample,
    missing,
    relative_name,
    split_named,
)
from ml.recipes.table.formats.parsing import field
from ml.recipes.table.formats.pubtabnet import parse_table


def records(folder: Folder, name: str) -> Iterator[UnreadSample]:
    with folder.files.open(name) as file:
        wide, number = wide_encoding(file.read(4)), 0
        file.seek(0)
        # Latin-1 keeps every byte, so that one badly encoded line does not spoil the others.
        lines = io.TextIOWrapper(file, wide or "latin-1")
        try:
            for number, line in enumerate(iter(partial(lines.readline, MAX_LABEL_BYTES), ""), 1):
                if len(line) == MAX_LABEL_BYTES and not line.endswith("\n"):
                    while line and not line.endswith("\n"):
                        line = lines.readline(MAX_LABEL_BYTES)
                    reason = f"the line is longer than the limit of {MAX_LABEL_BYTES:,} bytes"
                    yield folder.bad_record(name, reason, number)
                elif (data := line.encode("utf-8" if wide else "latin-1")).strip(
                    b"\xef\xbb\xbf \t\n"
                ):
                    yield folder.record(name, partial(_load, folder, name, data), number)
        except UnicodeError:
            reason = f"from about here on the file is broken {wide}, and is not read"
            yield folder.bad_record(name, reason, number + 1)


def _load(folder: Folder, name: str, line: bytes, notes: Notes) -> Labelled:
    values, label = parse_json(decode_text(line, notes).strip()), folder.place(name)
    filename = relative_name(field(values, "filename", str))
    # PaddleOCR's records have no split, but their file is named after one.
    given = values.get("split") or (label.stem if label.stem.lower() in SPLIT_NAMES else "")
    split, is_pdf = split_named(given), filename.suffix.lower() == ".pdf"
    parts = ("", "pdf") if is_pdf else ("", given, f"images/{given}", "images")
    places = [label.parent / part / filename for part in parts]
    if filename.parent.name == (label.parent.name or folder.files.root.name):
        places.append(label.parent / filename.name)  # PPOCRLabel names the label's folder too
    if not (found := folder.find(name, [places[1], *places])):
        raise missing("PDF" if is_pdf else "image", places[0 if ".." in filename.parts else 1])
    table, data = parse_table(field(values, "html", dict)), folder.files.read(found[0])
    if is_pdf:
        image, table = fintabnet.cut_out(data, values.get("bbox"), table)
        return Labelled(str(values.get("table_id", filename.stem)), image, table, split)
    return Labelled(filename.stem, data, table, split)
