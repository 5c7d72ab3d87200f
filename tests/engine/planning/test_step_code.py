import pytest

from tests.support import build, texts, write_project

RECIPE = """
from trainwright import Recipe, Step
from helpers_{name} import used, unused

FACTOR = 2


def scaled(value):
    return FACTOR * value


def model(config, context):
    return {{"value": scaled(used())}}


def evaluate(config, context):
    return {{"score": unused()}}


steps = [Step("model", {run}, version=1), Step("evaluate", evaluate, inputs=["model"])]
recipe = Recipe("own", steps, load=dict, metric="score")
"""
HELPERS = "def used():\n    return 3\n\n\ndef unused():\n    return 4\n"


@pytest.mark.parametrize("run", ["model", "f'{__file__}:model'"])
@pytest.mark.parametrize(
    ("old", "new", "warns"),
    [
        ("scaled(used())", "used()", True),
        ("FACTOR = 2", "FACTOR = 5", True),
        ("return 3", "return 6", True),
        ("return 4", "return 6", True),
        ("FACTOR = 2", "FACTOR = (2)  # a comment", False),
    ],
)
def test_an_edit_to_the_recipe_or_a_file_beside_it_gets_a_warning(
    cli, tmp_path, run, old, new, warns
):
    sources = {
        tmp_path / "own.py": RECIPE.format(name=tmp_path.name, run=run),
        tmp_path / f"helpers_{tmp_path.name}.py": HELPERS,
    }
    for file, text in sources.items():
        file.write_text(text)
    project, events = write_project(tmp_path / "p.yaml", recipe="own.py:recipe"), []
    build(project, "model")
    for file, text in sources.items():
        file.write_text(text.replace(old, new))
    assert build(project, "model", events=events).status == "cached"
    for said in (texts(events), cli("plan", project).err):
        assert (
            "code has changed since model was stored" in said and "`version=2`" in said
        ) == warns
