"""An edit builds again each step that can reach it, and no other."""

from pathlib import Path

import pytest

from ml.engine.base.errors import InputError
from ml.engine.running.registration import outcomes_with_registration, whole_plan
from tests.engine.own_code.team import edit, team_project
from tests.support import DAY, build, open_project, planned

FILES = {
    "prices.py": """
import random
from functools import partial
from math import floor as rounded
from pathlib import Path

import layers
from trainwright import Config, Recipe, Step

random.seed(1)
RATE = 2


class Training(Config):
    kind: str = "wide"

    @property
    def depth(self):
        return 3


class Model:
    def scaled(self, scale):
        return scale

    def predict(self, records):
        return scale() + len((Path(__file__).parent / "labels.txt").read_text())


def scale():
    return 4


def prepare(config, context, size=1):
    return {"rows": rounded(5.5)}


def train(config, context):
    from layers import Narrow

    return {"loss": RATE * Narrow.width}


def model(config, context):
    return {}


def evaluate(config, context):
    return {"score": layers.Wide.width + layers.Deep.width + 6}


def main():
    print("seven")


steps = [
    Step("prepare", prepare),
    Step("train", train, Training, description="Trains."),
    Step("model", model),
    Step("evaluate", evaluate, inputs=["model"]),
]
recipe = Recipe("prices", steps, Model, "score")

if __name__ == "__main__":
    main()
""",
    "layers.py": """
KINDS = {}


def register(kind):
    return KINDS.setdefault(kind.__name__, kind)


class Narrow:
    width = 8


class Wide:
    width = 9


@register
class Deep:
    width = 10


class Unnamed:
    width = 11
""",
    "labels.txt": "a",
}
ALL = {"prepare", "train", "model"}


def keys(file):
    """These three do not read each other, so each changes only with its own code."""
    return {name: outcome.key for name, outcome in planned(file).items() if name in ALL}


def changed_by(file, *change):
    before = keys(file)
    edit(*change)
    return {name for name, key in keys(file).items() if key != before[name]}


def test_each_edit_changes_the_keys_of_the_steps_that_can_reach_it(tmp_path):
    file = team_project(tmp_path, dict(FILES))
    for *change, steps in (
        ("prices.py", "5.5", "6.5", {"prepare"}),
        ("prices.py", "floor", "ceil", {"prepare"}),
        ("prices.py", "RATE = 2", "RATE = 3", {"train"}),
        ("prices.py", "return 3", "return 2", {"train"}),
        ("layers.py", "= 8", "= 7", {"train"}),
        ("prices.py", "return 4", "return 5", {"model"}),
        ("labels.txt", "a", "b", {"model"}),
        ("prices.py", "seed(1)", "seed(2)", ALL),
        ("layers.py", "= 10", "= 12", ALL),
        ("layers.py", "= 11", "= 13", ALL),
        ("layers.py", "= 9", "= 14", set()),
        ("prices.py", "+ 6", "+ 7", set()),
        ("prices.py", "seven", "eight", set()),
        ("prices.py", "Trains.", "Learns.", set()),
        ("prices.py", "RATE = 3", "RATE = (3)  # a comment", set()),
        ("prices.py", "def scale():", 'def scale():\n    "What it is for."', set()),
    ):
        assert changed_by(file, *change) == steps, change


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Narrow.width", "getattr(layers, config.kind).width"),
        ("Narrow.width", "globals()[config.kind]"),
        ("Narrow.width", 'len("layers:Wide")'),
        ('"train", train,', '"train", lambda *both: train(*both),'),
    ],
)
def test_a_step_that_finds_code_as_it_runs_changes_with_that_too(tmp_path, old, new):
    file = team_project(tmp_path, dict(FILES))
    edit("prices.py", old, new)
    assert changed_by(file, "layers.py", "= 9", "= 14") == {"train"}


def test_values_that_are_bound_to_a_function_count(tmp_path):
    file = team_project(tmp_path, dict(FILES))
    edit("prices.py", '"prepare", prepare', '"prepare", partial(prepare, size=2)')
    assert changed_by(file, "prices.py", "size=2", "size=3") == {"prepare"}


def test_an_edit_after_the_import_is_seen_by_a_tick_and_stored_under_no_old_key(tmp_path):
    file = team_project(tmp_path, dict(FILES))
    build(file, "prepare")
    source = Path("src/prices.py")
    source.write_text(source.read_text().replace("5.5", "6.5").replace("RATE = 2", "RATE = 3"))
    outcome = outcomes_with_registration(whole_plan(open_project(file), DAY))["prepare"]
    assert (outcome.status, outcome.reason) == ("missing", "the code of prepare changed")
    with pytest.raises(InputError, match="the code of train has changed since the run began"):
        build(file, "train")
    assert build(file, "model").status == "built"
