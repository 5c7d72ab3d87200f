"""What the built-in recipes give the gate."""

import json

import numpy as np
import pandas as pd
import pytest

from ml.datasets.comparing import pseudo_values
from ml.recipes.ranking import evaluation as ranking
from ml.recipes.text import evaluation as text
from tests.support import write_project


def test_a_rows_score_says_how_the_ranking_metrics_move_without_it():
    rng = np.random.default_rng(0)
    true, chances = rng.random(30) < 0.4, rng.uniform(0.1, 0.9, 30).round(1)
    whole = ranking.score_task(true, chances, 0.5)
    without = [
        ranking.score_task(np.delete(true, n), np.delete(chances, n), 0.5) for n in range(30)
    ]
    for name, found in ranking._score_rows(true, chances, 0.5, whole).items():
        assert found == pytest.approx(pseudo_values(whole[name], [w[name] for w in without]))


def test_a_texts_score_says_how_the_metrics_move_without_it():
    true, predicted = list("aaabbbbcd"), list("abaebbacc")
    whole = text.score_classes(true, predicted)
    rest = [(true[:n] + true[n + 1 :], predicted[:n] + predicted[n + 1 :]) for n in range(9)]
    for name, found in text._score_texts(true, predicted).items():
        without = [text.score_classes(*pair)[name] for pair in rest]
        assert list(found.values()) == pytest.approx(pseudo_values(whole[name], without))


def test_renamed_classes_stop_a_run_before_it_trains(cli, tmp_path, home):
    def run(*classes):
        rows = [{"text": f"message {n}", "label": classes[n % 2]} for n in range(40)]
        pd.DataFrame(rows).to_csv(tmp_path / "texts.csv", index=False)
        sources = {"texts": {"path": "texts.csv"}}
        file = write_project(tmp_path / "p.yaml", recipe="text", preset="smoke", sources=sources)
        return cli("run", file, "--json")

    assert run("spam", "ham").json["promoted"]
    renamed = run("junk", "ham")
    reason = json.loads(renamed.out)["steps"]["finetune"]["reason"]
    assert "does not know the classes junk" in reason and "--version" in reason
    assert len(list(home.glob("store/finetune/*/step.json"))) == 1
