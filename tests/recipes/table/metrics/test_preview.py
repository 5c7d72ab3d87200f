from ml.recipes.table.metrics.preview import as_preview
from ml.tables.cells import Cell
from ml.tables.table import Table


def table(*rows):
    cells = (Cell(r, c, text=text) for r, row in enumerate(rows) for c, text in enumerate(row))
    return Table(len(rows), len(rows[0]), tuple(cells), header_rows=1)


TRUE = table(["Item", "Price"], ["Desk", "12.50"], ["Lamp", "7.00"])


def test_a_misread_cell_stands_beside_its_true_text():
    shown = as_preview(table(["Item", "Price"], ["Desk", "1250"], ["Lamp", "7.00"]), TRUE, False)
    assert "5 of its 6 cells are right" in shown
    assert "| Desk | 1250 ✗ “12.50” |\n| Lamp | 7.00 |" in shown


def test_a_lost_row_is_told_although_no_cell_is_wrong():
    shown = as_preview(table(["Item", "Price"], ["Lamp", "7.00"]), TRUE, False)
    assert "It really has 3 rows and 2 columns, not 2 and 2." in shown
    assert "✗" not in shown


def test_only_a_drawn_table_is_said_to_have_made_up_words():
    assert "made up" in as_preview(TRUE, TRUE, is_drawn=True)
    assert "made up" not in as_preview(TRUE, TRUE, is_drawn=False)
