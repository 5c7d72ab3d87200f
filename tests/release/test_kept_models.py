import json
import re
import shutil

import numpy as np
import pytest

from ml.nn.saved import load_settings
from ml.recipes.ranking.dataset import impression
from ml.recipes.ranking.features import Features
from ml.recipes.ranking.rows import Rows
from ml.recipes.ranking.settings import Columns
from ml.recipes.ranking.unseen import unseen_rows
from tests.recipes.cases import results
from tests.release.keeping import KEPT, SETTINGS, chances_by_row, tables_on_the_page
from tests.support import build, state, write_project
from trainwright import InputError, load_model

MODELS = sorted(file.parent for file in KEPT.glob("*/*/model.json"))
SOMEONES = re.compile(rb"/(root|home|Users|work|tmp|usr|opt)/\w|https?://\w")


def name_of(folder):
    return f"{folder.parent.name}-{folder.name}"


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in leaves(item, f"{path}/{name}").items()}


def assert_alike(found, expected):
    found, expected = leaves(found), leaves(expected)
    assert found.keys() >= expected.keys()
    for path, value in expected.items():
        # Other CPUs round otherwise: pixels and boxes may move by one step of their rounding.
        slack = 1 if "/image/" in path else 0.11 if "box/" in path else 1e-3
        assert found[path] == (
            pytest.approx(value, abs=slack) if type(value) in (int, float) else value
        )


def put_in_the_store(folder, home):
    record = json.loads((folder / "step.json").read_bytes())
    stored = shutil.copytree(folder, home / "store/model" / record["key"])
    assert state().store.find("model", record["key"]).metrics == record["metrics"]
    return stored


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_released_model_opens_and_predicts_the_same(folder, home):
    stored = folder if folder.name == "exported" else put_in_the_store(folder, home)
    found = results(folder.name, load_model(stored), folder.with_name("table.png"))
    assert_alike(found, json.loads(folder.with_suffix(".json").read_bytes()))


@pytest.mark.parametrize("detector", sorted(KEPT.glob("*/*/detector")), ids=lambda d: d.parent.name)
def test_a_released_detector_marks_the_same(detector):
    expected = json.loads(detector.parent.with_name("detector.json").read_bytes())
    assert chances_by_row(detector.parent) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("folder", [m for m in MODELS if (m / "layout").exists()], ids=name_of)
def test_a_released_layout_network_finds_the_same_tables(folder):
    expected = json.loads(folder.with_name("layout.json").read_bytes())
    assert load_model(folder).detector.layout and expected
    assert_alike(tables_on_the_page(folder), expected)


@pytest.mark.parametrize("folder", [m for m in MODELS if m.name == "ranking"], ids=name_of)
def test_a_released_ranker_knows_the_rows_that_it_has_seen(folder, tmp_path):
    """It had the first 400 made-up rows, a tenth of them as its test set."""
    for name, numbers in {"test": range(300, 500), "train": range(500, 600)}.items():
        lines = (json.dumps(impression(number)) + "\n" for number in numbers)
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    sources = {"rows": [{"path": f"{name}.jsonl", "split": name} for name in ("test", "train")]}
    steps = {"dataset": json.loads(Columns().or_built_in().model_dump_json())}
    file = write_project(tmp_path / "p.yaml", **SETTINGS["ranking"], sources=sources, steps=steps)
    dataset = build(file, "dataset").path
    columns, its_columns = load_settings(dataset, Columns), Features.load(folder).columns
    [(_, _, is_unseen)] = unseen_rows(Rows(dataset), columns, 200, folder, its_columns)
    assert np.mean(is_unseen[:100]) < 0.2 and is_unseen[100:].all()


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_released_model_says_nothing_of_the_machine_that_made_it(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert [file.name for file in files if SOMEONES.search(file.read_bytes())] == []


def test_a_newer_format_is_refused(tmp_path):
    manifest = shutil.copytree(MODELS[0], tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format": 99}))
    with pytest.raises(InputError, match=r"has model format 99.*upgrade"):
        load_model(manifest.parent)
