"""The one table type: every reader makes it, every model predicts it, every exporter takes it.

A `Table` that exists is valid: its cells cover each slot of its grid exactly once.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ml.tables.cells import Cell, CellGrid, Word
from ml.tables.exports import text as as_text
from ml.tables.exports import typed as as_typed
from ml.tables.warnings import TableWarning

if TYPE_CHECKING:
    import pandas as pd
    from PIL import Image

    from ml.tables.exports.pictures import ImageLike

_ADDED = {"parts", "html", "confidence", "use", "document"}
_ADDED_TO_A_CELL = {"value", "doubt", "page"}


@dataclass(frozen=True, slots=True)
class Table(CellGrid):
    """A grid of `rows` × `columns` slots; `cells` are in reading order."""

    def to_html(self) -> str:
        """One `<table>` element, with the header rows in `<thead>`."""
        return as_text.to_html(self)

    def to_markdown(self) -> str:
        return as_text.to_markdown(self)

    def to_csv(self, typed: bool = False) -> str:
        """A span's text is in its first slot. Text that would run as a formula gets a leading '."""
        return (as_typed if typed else as_text).to_csv(self)

    def to_xlsx(self, typed: bool = False) -> bytes:
        """A workbook with merged cells. Every value is text, or with `typed` a number if it can."""
        from ml.tables.exports.workbook import to_xlsx

        return to_xlsx({"Table": self}, typed)

    def to_pandas(self, typed: bool = False) -> pd.DataFrame:
        """A frame of strings, with the header rows as its column names.

        With `typed`, columns of numbers are numeric. Then, and in a table of a document, each
        column has one name of its own.
        """
        frame = (as_typed if typed else as_text).to_frame(self)
        return as_typed.with_unique_names(frame) if self.parts else frame

    def draw(self, image: ImageLike) -> Image.Image:
        """The cells over the image that they were read from."""
        from ml.tables.exports.pictures import open_image, overlay

        return overlay(open_image(image), self)

    @classmethod
    def from_json(cls, text: str) -> Table:
        """Also for the tables that `extract` and `review` write, less what those add."""
        fields = {name: own for name, own in json.loads(text).items() if name not in _ADDED}
        cells = tuple(
            Cell(**{name: _as_tuples(cell[name]) for name in cell.keys() - _ADDED_TO_A_CELL})
            for cell in fields.pop("cells")
        )
        unplaced = tuple(Word(w["text"], _as_tuples(w["bbox"])) for w in fields.pop("unplaced", ()))
        warnings = tuple(
            TableWarning.of("quoted", text=text) for text in fields.pop("warnings", ())
        )
        return cls(cells=cells, unplaced=unplaced, warnings=warnings, **fields)


def _as_tuples(value: Any) -> Any:
    return tuple(_as_tuples(item) for item in value) if isinstance(value, list) else value
