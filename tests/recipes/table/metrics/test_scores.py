import pytest

from ml.recipes.table.metrics.scores import average_precision, score_table, summarise, wrong_cells
from ml.tables.cells import Cell
from ml.tables.table import Table


def strip(*texts, shift=0):
    boxes = [(10 * n + shift * (n == 0), 0, 10 * n + 10, 10) for n in range(len(texts))]
    cells = (Cell(0, n, text=t, box=boxes[n], confidence=n / 10) for n, t in enumerate(texts))
    return Table(1, len(texts), tuple(cells))


def test_one_wrong_digit_hardly_moves_teds_but_shows_in_the_exact_rates():
    true = strip("Total", "1,234.50", "(7%)", "")
    metrics = summarise([score_table(strip("Total", "7,234.50", "(7%)", "", shift=6), true)])
    assert metrics["teds"] == pytest.approx(1 - 1 / 8 / 6)
    assert (metrics["s_teds"], metrics["exact_structure"]) == (1, 1)
    assert (metrics["exact_cells"], metrics["exact_numbers"], metrics["ap50"]) == (2 / 3, 0.5, 0.75)


def test_simple_and_spanning_tables_are_also_scored_apart():
    plain, merged = strip("a", "b"), Table(1, 2, (Cell(0, 0, colspan=2, text="a b"),))
    metrics = summarise([score_table(plain, true) for true in (plain, merged)])
    assert [metrics[f"{s}exact_structure"] for s in ("", "simple/", "spanning/")] == [0.5, 1, 0]
    assert "exact_numbers" not in metrics and "spanning/ap50" not in metrics


def test_a_lost_cell_marks_itself_and_not_all_that_follow():
    predicted, true = strip("a", "c", "d", "x"), strip("a", "b", "c", "d", "e")
    assert {cell.text for cell in wrong_cells(predicted, true)} == {"x"}
    assert {cell.text for cell in wrong_cells(true, predicted)} == {"b", "e"}


def test_average_precision_rewards_confident_hits():
    assert average_precision([(0.9, True), (0.8, False), (0.7, True)], 4) == pytest.approx(
        (1 + 2 / 3) / 4
    )
    assert average_precision([], 4) == 0
