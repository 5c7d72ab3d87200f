"""The one table type: every reader makes it, every model predicts it, every exporter takes it.

A `Table` that exists is valid: its cells cover each slot of its grid exactly once.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from ml.tables.cells import Cell, CellGrid, Word
from ml.tables.exports import text as as_text
from ml.tables.exports import typed as as_typed
from ml.tables.interpret.checks import Check
from ml.tables.interpret.meaning import interpret
from ml.tables.interpret.rows import Role
from ml.tables.warnings import TableWarning

if TYPE_CHECKING:
    import pandas as pd
    from PIL import Image

    from ml.tables.exports.pictures import ImageLike

_ADDED = {"parts", "html", "confidence", "use", "document", "row_roles", "row_levels", "checks"}
_ADDED_TO_A_CELL = {"value", "doubt", "page"}


@dataclass(frozen=True, slots=True)
class Table(CellGrid):
    """A grid of `rows` × `columns` slots; `cells` are in reading order."""

    @property
    def row_roles(self) -> list[Role]:
        """For each row: "header", "section", "data", "subtotal" or "total"."""
        return list(interpret(self).roles)

    @property
    def row_levels(self) -> list[int]:
        """How deep each row lies, from 0."""
        return list(interpret(self).levels)

    @property
    def checks(self) -> list[Check]:
        """Its sums, running balances and products, and whether each holds."""
        return [finding.check for finding in interpret(self).findings]

    def value_of(self, cell: Cell) -> int | float | date | None:
        return as_typed.plain(interpret(self).values.get(cell))

    def marks_of(self, cell: Cell) -> list[str]:
        """Its footnote marks."""
        return as_typed.marks_of(self, cell)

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

        With `typed`, columns of numbers and of dates have those types. Then, and in a table of a
        document, each column has one name of its own.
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
        cells = tuple(map(_cell_of, fields.pop("cells")))
        fields["notes"] = tuple(fields.get("notes", ()))
        unplaced = tuple(Word(w["text"], _as_tuples(w["bbox"])) for w in fields.pop("unplaced", ()))
        warnings = tuple(
            TableWarning.of("quoted", text=text) for text in fields.pop("warnings", ())
        )
        return cls(cells=cells, unplaced=unplaced, warnings=warnings, **fields)


def _cell_of(fields: dict[str, Any]) -> Cell:
    """Where `marks` are footnote marks, the inline tags are under `tags`."""
    if "tags" in fields:
        fields["marks"] = fields.pop("tags")
    return Cell(**{name: _as_tuples(fields[name]) for name in fields.keys() - _ADDED_TO_A_CELL})


def _as_tuples(value: Any) -> Any:
    return tuple(_as_tuples(item) for item in value) if isinstance(value, list) else value
