"""Accepted tables as labels in a source: each an image, beside its JSON with boxes."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path

from PIL import Image

from ml.recipes.table.data.examining import examine
from ml.recipes.table.data.intake import label_stem
from ml.recipes.table.formats.folder import Labelled
from ml.tables.boxes import moved
from ml.tables.cells import with_boxes_moved
from ml.tables.exports.pictures import as_png
from ml.tables.pixels.images import window_of
from pipelines.review.drafts import Draft
from pipelines.review.queue import ID_LENGTH, Item

_SAVED = re.compile(rf".*-([0-9a-f]{{{ID_LENGTH}}})\.json")


class Labels:
    def __init__(self, source: Path, today: Callable[[], date], use: str) -> None:
        self._source, self._today, self._use = source, today, use
        self.saved: dict[str, Path] = {}
        """The JSON file of each table that has been accepted since it started."""

    @property
    def folder(self) -> Path:
        return self._source / str(self._today())

    def earlier_ids(self) -> set[str]:
        """Of the saved tables, and of the documents that have labels for the other use."""
        ids = set()
        for file in self._source.rglob("*.json"):
            if name := _SAVED.fullmatch(file.name):
                ids.add(name[1])
                with suppress(OSError, ValueError, LookupError, TypeError):  # `check` names those
                    fields = json.loads(file.read_bytes())
                    if fields["use"] != self._use:
                        ids.add(fields["document"])
        return ids

    def save(self, item: Item, picture: Image.Image, draft: Draft) -> None:
        """Raises `BadRecord` or `InvalidTable` for a table that `dataset` would set aside."""
        window = window_of(draft.box, picture)
        image = as_png(picture.crop(window))
        table = with_boxes_moved(draft.as_table(), lambda box: moved(box, -window[0], -window[1]))
        _, table_with_text_boxes, _, _ = examine(Labelled(item.id, image, table))
        assert table_with_text_boxes
        fields = {"use": self._use, "document": item.document}
        fields |= json.loads(table_with_text_boxes.to_json())
        file = self.folder / f"{label_stem(item.scene.file)}-{item.id}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        # The label goes last, since an image alone is never trained on.
        _write(file.with_suffix(".png"), image)
        _write(file, json.dumps(fields, ensure_ascii=False).encode())
        if self.saved.get(item.id) != file:  # it was accepted on another day
            self.withdraw(item)
        self.saved[item.id] = file

    def withdraw(self, item: Item) -> None:
        if file := self.saved.pop(item.id, None):
            file.unlink(missing_ok=True)
            file.with_suffix(".png").unlink(missing_ok=True)


def _write(file: Path, data: bytes) -> None:
    """Whole or not at all, whenever a run lists the source or the power fails."""
    unfinished = file.with_name(f".{file.name}.partial")
    with unfinished.open("wb") as opened:
        opened.write(data)
        opened.flush()
        os.fsync(opened.fileno())
    unfinished.replace(file)
