import json
import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.recipes.table.metrics.teds import TooLargeToScore, teds
from ml.recipes.table.metrics.tree_distance import tree_distance
from tests.support import SHARED, needs_real_data

trees = st.recursive(st.just(()), lambda t: st.lists(t, max_size=4).map(tuple), max_leaves=9)


def numbered(tree, leftmost):
    first = len(leftmost)
    children = tuple(numbered(child, leftmost) for child in tree)
    leftmost.append(first)
    return len(leftmost) - 1, children


@given(trees, trees, st.integers(0, 2**32))
def test_the_distance_is_that_of_the_definition(one, other, seed):
    first, second = [], []
    roots = numbered(one, first), numbered(other, second)
    rename = np.random.default_rng(seed).choice([0, 0.3, 1], (len(first), len(second)))

    @cache
    def distance(a, b):
        ways = [1 + distance(a[:-1] + a[-1][1], b)] if a else []
        ways += [1 + distance(a, b[:-1] + b[-1][1])] if b else []
        if a and b:
            ways.append(
                rename[a[-1][0], b[-1][0]] + distance(a[-1][1], b[-1][1]) + distance(a[:-1], b[:-1])
            )
        return min(ways, default=0)

    expected = distance(roots[:1], roots[1:])
    assert tree_distance(np.array(first), np.array(second), rename) == pytest.approx(expected)


def row(*cells, tag="td"):
    return f"<table><tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr></table>"


def test_inline_tags_are_tokens_and_count_as_nodes():
    assert teds(row("ab", "c"), row("<b>ab</b>", "c")) == {"teds": 1 - 0.5 / 4, "s_teds": 1}


def test_the_faults_of_the_reference_are_not_repeated():
    assert teds(row("a"), f"<html><body>{row('a')}</body></html>")["teds"] == 1
    assert teds(row("a", tag="th"), row("b", tag="th")) == {"teds": 0.5, "s_teds": 1}
    assert teds("<table></table>", "<table></table>")["teds"] == 1
    assert teds("", row("a"))["teds"] == 0
    wide, tall = "<tr>" + "<td>a</td>" * 3 + "</tr>", "<tr><td>b</td></tr>" * 3
    assert teds(f"<table>{wide}</table>", f"<table>{tall}</table>")["teds"] == 0


@needs_real_data
def test_score_gives_the_published_values(cli, tmp_path):
    pairs = json.loads((SHARED / "teds/pairs.json").read_text())
    (tmp_path / "predicted").mkdir()
    for name, pair in pairs.items():
        (tmp_path / "predicted" / name).with_suffix(".html").write_text(pair["predicted"])
    (tmp_path / "true.json").write_text(
        json.dumps({n: {"html": p["true"]} for n, p in pairs.items()})
    )
    scores = cli("score", "predicted", "true.json", "--json").json["tables"]
    for name, pair in pairs.items():
        assert scores[name] == pytest.approx({m: pair[m] for m in ("teds", "s_teds")}, abs=1e-6)


def test_score_counts_a_missing_prediction_and_names_a_broken_file(cli, tmp_path):
    (tmp_path / "true.json").write_text(json.dumps({"a": row("1"), "b": row("2")}))
    (tmp_path / "some.json").write_text(json.dumps({"a": row("1"), "z": row("1")}))
    result = cli("score", "some.json", "true.json", "--json")
    assert result.json["teds"] == 0.5
    assert "such as b" in result.err and "such as z" in result.err
    for text, cause in (
        ('{"a": ', "not valid JSON"),
        ('{"a": 1}', "should be HTML"),
        ('{"a": "", "a": ""}', "twice"),
    ):
        (tmp_path / "bad.json").write_text(text)
        result = cli("score", "bad.json", "true.json")
        assert result.status == 1 and "bad.json" in result.err and cause in result.err


def test_score_joins_accents_and_names_a_guessed_encoding_and_no_break_spaces(cli, tmp_path):
    true = json.dumps({"a": row("é"), "b": row("1 2")}, ensure_ascii=False)
    (tmp_path / "true.json").write_text(true, "cp1252")
    (tmp_path / "some.json").write_text(json.dumps({"a": row("e\u0301"), "b": row("1&nbsp;2")}))
    result = cli("score", "some.json", "true.json", "--json")
    assert result.json["tables"]["a"]["teds"] == 1
    assert "Windows-1252" in result.err and "no-break" in result.err


def grid(rows, first=0):
    cells = [f"<td>{number}</td>" for number in range(first, first + 10 * rows)]
    return f"<table>{''.join('<tr>' + ''.join(cells[10 * n :][:10]) for n in range(rows))}</table>"


def test_memory_is_far_below_a_number_for_each_pair_of_cells():
    predicted, true = grid(200), grid(201, first=5)
    tracemalloc.start()
    scores = teds(predicted, true)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores["s_teds"] == pytest.approx(1 - 1 / 201)
    assert peak < 25_000_000


def test_long_text_and_deep_nesting_are_refused():
    deep = f"<table>{'<div>' * 40}{'</div>' * 40}</table>"
    for table in (row("a" * 600_000), deep):
        with pytest.raises(TooLargeToScore, match="limit"):
            teds(table, table)


def test_score_names_an_outsize_table_and_scores_the_others(cli, tmp_path):
    (tmp_path / "tables.json").write_text(json.dumps({"huge": grid(1200), "small": row("1")}))
    result = cli("score", "tables.json", "tables.json", "--json")
    scores = json.loads(result.out)
    assert scores["tables"]["small"]["teds"] == 1 and scores["teds"] == 0.5
    assert "limit of 12,000 × 12,000" in scores["failed"]["huge"]
    assert result.status == 1 and "huge is not scored" in result.err


def test_score_passes_over_hidden_folders(cli, tmp_path):
    for name in ("true/a.html", "true/.ipynb_checkpoints/a-checkpoint.html", "predicted/a.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(row("1"))
    assert cli("score", "predicted", "true", "--json").json["teds"] == 1
