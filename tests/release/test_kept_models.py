import json
import shutil

import pytest

from tests.recipes.cases import results
from tests.release.keeping import KEPT, chances_by_row
from tests.support import state
from trainwright import InputError, load_model

MODELS = sorted(file.parent for file in KEPT.glob("*/*/model.json"))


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


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_model_opens_and_predicts_the_same(folder, home):
    stored = folder if folder.name == "exported" else put_in_the_store(folder, home)
    found = results(folder.name, load_model(stored), folder.with_name("table.png"))
    assert_alike(found, json.loads(folder.with_suffix(".json").read_bytes()))


@pytest.mark.parametrize("detector", sorted(KEPT.glob("*/*/detector")), ids=lambda d: d.parent.name)
def test_a_released_detector_marks_the_same(detector):
    expected = json.loads(detector.parent.with_name("detector.json").read_bytes())
    assert chances_by_row(detector.parent) == pytest.approx(expected, abs=1e-3)


def test_a_newer_format_is_refused(tmp_path):
    manifest = shutil.copytree(MODELS[0], tmp_path / "model") / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format": 99}))
    with pytest.raises(InputError, match=r"has model format 99.*upgrade"):
        load_model(manifest.parent)
