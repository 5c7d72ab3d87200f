"""One test table for the end of a run, shown so that a person can judge the reading."""

from dataclasses import replace

from ml.recipes.table.metrics.scores import wrong_cells
from ml.tables.cells import Cell
from ml.tables.table import Table

_ROWS = 10


def share_of_digits(table: Table) -> float:
    text = "".join(cell.text for cell in table.cells)
    return sum(map(str.isdecimal, text)) / max(1, len(text))


def as_preview(read: Table, true: Table, is_drawn: bool) -> str:
    """The start of the table as it was read, in Markdown, with its wrong cells marked."""
    wrong = wrong_cells(read, true)
    same_grid = (read.rows, read.columns) == (true.rows, true.columns)
    labels = {(cell.row, cell.column): cell.text for cell in true.cells} if same_grid else {}

    def marked(cell: Cell) -> Cell:
        label = labels.get((cell.row, cell.column), cell.text)
        correction = f" “{label}”" if label != cell.text else ""
        return replace(cell, text=f"{cell.text} ✗{correction}".strip(), marks=())

    shown = replace(read, cells=tuple(marked(c) if c in wrong else c for c in read.cells))
    sentences = ["A test table with a middling score, as the model read it."]
    if is_drawn:
        sentences.append("It is a drawn table, whose words and numbers are made up.")
    sentences.append(f"{len(read.cells) - len(wrong)} of its {len(read.cells)} cells are right.")
    if not same_grid:
        sizes = f"{true.rows} rows and {true.columns} columns, not {read.rows} and {read.columns}"
        sentences.append(f"It really has {sizes}.")
    if wrong:
        sentences.append(f"✗ marks a wrong cell{', before its true text' if same_grid else ''}.")
    if read.rows > _ROWS:
        sentences.append(f"Its first {_ROWS} of {read.rows} rows:")
    added = 1 if read.header_rows else 2  # Markdown's rule, and an empty header if it has none
    lines = shown.to_markdown().split("\n")[: _ROWS + added]
    return "\n".join([" ".join(sentences), "", *lines])
