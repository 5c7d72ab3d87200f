"""What a model takes with it, and what it leaves."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.engine.own_code.team import git, restart, team_project, write_files
from tests.recipes.cases import PROJECTS, RECORDS
from tests.support import build, open_project, texts, write_project
from trainwright import InputError, load_model

RECIPE = """
import importlib.resources, os, pkgutil, sys
from pathlib import Path
from trainwright import Recipe, Step

HERE = Path(__file__).resolve().parent
{top}

def load(folder):
    def answer():
        return {answer}
    return answer

def nothing(config, context):
    pass

steps = [Step("model", nothing), Step("evaluate", nothing, inputs=["model"])]
recipe = Recipe("own", steps, {load}, "score")
"""
BYSTANDERS = {"notes.txt": "", "other.py": "", "other.json": "", "logs/a.txt": ""}


def recipe(answer="1", top="", load="load"):
    return RECIPE.format(answer=answer, top=top, load=load)


def built(folder, files, reference="src/own.py:recipe"):
    events = []
    outcome = build(team_project(folder, files | BYSTANDERS, reference), "model", events=events)
    return outcome.path, json.loads((outcome.path / "model.json").read_text()), texts(events)


def carried(manifest):
    return {name.removeprefix("src/") for name in manifest["code"]["files"]}


def delete_source():
    shutil.rmtree("src")
    restart()


@pytest.mark.parametrize(
    ("name", "answer", "top"),
    [
        ("a.txt", "(HERE / 'a.txt').read_text()", ""),
        ("d/a.txt", "open(os.path.join(os.path.dirname(__file__), 'd', 'a.txt')).read()", ""),
        ("d/a.txt", "(DATA / NAME).read_text()", "DATA = HERE / 'd'\nNAME = 'a.txt'"),
        ("d/a.txt", "(HERE / 'd' / f'{chr(97)}.txt').read_text()", ""),
        ("d/e/a.txt", "next(HERE.joinpath('d').rglob('*.txt')).read_text()", ""),
        ("d/a.txt", "next((HERE / 'd').iterdir()).read_text()", ""),
        ("a.txt", "read('a.txt')", "def read(name):\n    return (HERE / name).read_text()"),
        ("a.txt", "Path(os.path.split(__file__)[0], 'a.txt').read_text()", ""),
        ("own.txt", "Path(__file__).with_suffix('.txt').read_text()", ""),
        ("a.txt", "open(f'{HERE}/a.txt').read()", ""),
    ],
)
def test_a_file_that_the_code_names_goes_along_and_no_other(tmp_path, name, answer, top):
    model, manifest, _ = built(tmp_path, {"own.py": recipe(answer, top), name: "found"})
    assert carried(manifest) == {"own.py", name}
    delete_source()
    assert load_model(model)() == "found"


@pytest.mark.parametrize(
    ("name", "answer", "top"),
    [
        ("space/a.py", "space.a.VALUE", "import space.a"),
        ("space/a.py", "importlib.import_module('space.' + chr(97)).VALUE", ""),
        ("space/a.py", "pkgutil.resolve_name('space.a:value')()", ""),
        ("lib/a.py", "a.VALUE", "sys.path.insert(0, str(HERE / 'lib'))\nimport a"),
        ("a.py", "__import__('a').VALUE", ""),
    ],
)
def test_a_module_goes_along_however_it_is_imported(tmp_path, name, answer, top):
    files = {"own.py": recipe(answer, top), name: "VALUE = 5\ndef value():\n    return 5"}
    model, manifest, _ = built(tmp_path, files)
    assert carried(manifest) - {"space/__init__.py"} == {"own.py", name}
    delete_source()
    path = list(sys.path)
    assert load_model(model)() == 5 and sys.path == path


def test_a_star_takes_the_modules_that_a_package_lists(tmp_path):
    files = {"space/__init__.py": "__all__ = ['a']", "space/a.py": "VALUE = 5"}
    model, _, _ = built(tmp_path, files | {"own.py": recipe("a.VALUE", "from space import *")})
    delete_source()
    assert load_model(model)() == 5


@pytest.mark.parametrize("place", ["src", "src/site-packages"])
def test_a_package_goes_along_even_if_installed_but_no_other_library(tmp_path, monkeypatch, place):
    answer = "importlib.resources.files('shop').joinpath('a.txt').read_text() + parts.END"
    package = {
        "shop/__init__.py": "",
        "shop/own.py": recipe(load="'shop.loading:load'"),
        "shop/loading.py": recipe(answer, "from . import parts\nimport library"),
        "shop/parts.py": "END = '!'",
        "shop/a.txt": "found",
    }
    write_files(tmp_path / place, package | {"shop/unused.py": ""})
    write_files(tmp_path / "site-packages", {"library.py": ""})
    monkeypatch.syspath_prepend(tmp_path / place)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    model, manifest, _ = built(tmp_path, {}, "shop.own:recipe")
    assert {f"shop/{name}" for name in carried(manifest)} == set(package)
    delete_source()
    assert load_model(model)() == "found!"


def test_secrets_and_data_stay_behind_and_are_named(tmp_path):
    behind = {
        ".env": "KEY=hunter2",
        "credentials.json": "hunter2",
        "signing.txt": "-----BEGIN PRIVATE KEY-----\nhunter2hunter2hunter2",
        "local.yaml": "hunter2",
        "large.bin": "hunter2" * 1_500_000,
        "sales/a.csv": "hunter2",
    }
    reads = ", ".join(f"(HERE / '{name}').read_text()" for name in behind)
    files = {
        "own.py": recipe(f"[{reads}, my_secrets.KEY]", "import my_secrets, credentials").replace(
            '"score"', '"score", sources={"sales": __import__("trainwright").Source}'
        ),
        "my_secrets.py": "KEY = 'hunter2'",
        "credentials.py": "import os\nKEY = os.environ.get('KEY')",
        ".gitignore": "local.yaml",
    }
    write_files(tmp_path / "src", files | behind)
    git("init", "-q")
    sources = {"sales": {"path": "src/sales"}}
    file, events = write_project(Path("p.yaml"), recipe="src/own.py:recipe", sources=sources), []
    model = build(file, "model", events=events).path
    manifest = json.loads((model / "model.json").read_text())
    assert carried(manifest) == {"own.py", "credentials.py"} and manifest["code"]["git"] is None
    assert not any(b"hunter2" in path.read_bytes() for path in model.rglob("*.*"))
    assert all(name in texts(events) for name in (*behind, "my_secrets.py"))
    assert load_model(model)() == [*behind.values(), "hunter2"]
    delete_source()
    manifest["code"]["origin"] = "/elsewhere/src"
    (model / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"needs /elsewhere/src/my_secrets\.py, which it does not"):
        load_model(model)


def test_code_that_cannot_be_followed_works_as_before_with_a_warning(tmp_path):
    top = "TEXT = Path(globals()['__fi' + 'le__']).with_name('a.txt').read_text()"
    model, manifest, said = built(tmp_path, {"own.py": recipe("TEXT", top), "a.txt": "found"})
    assert "carries no code" in said and "'a.txt'" in said
    assert manifest["format"] == 1 and not (model / "trainwright_code").exists()
    assert load_model(model)() == "found"


def test_it_needs_no_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    _, manifest, _ = built(tmp_path, {"own.py": recipe()})
    assert manifest["format"] == 2 and manifest["code"]["git"] is None


def test_two_projects_in_one_process_cannot_mistake_each_others_modules(tmp_path):
    def project(name, value):
        files = {"own.py": recipe(top="import parts"), "parts.py": f"VALUE = {value}"}
        return team_project(tmp_path / name, files, "src/own.py:recipe")

    open_project(project("a", 1))
    open_project(project("same", 1))
    with pytest.raises(InputError, match=r"has already imported .*a/src/parts\.py"):
        open_project(project("b", 2))


EXTENSION = """
from trainwright import recipes
from ml.recipes.ranking.recipe import recipe as built_in
from ml.engine.recipe.references import resolve
import wording


def load(folder):
    model = resolve(built_in.load)(folder)
    model.title = wording.TITLE
    return model


recipe = recipes.ranking.extend("mine", load=load)
"""


@pytest.mark.slow
def test_an_extension_carries_its_own_code_and_none_of_ours(tmp_path):
    write_files(tmp_path / "src", {"own.py": EXTENSION, "wording.py": "TITLE = 'mine'"})
    settings = PROJECTS["ranking"] | {"recipe": "src/own.py:recipe"}
    model = build(write_project(tmp_path / "p.yaml", **settings), "model").path
    assert carried(json.loads((model / "model.json").read_text())) == {"own.py", "wording.py"}
    delete_source()
    loaded = load_model(model)
    assert loaded.title == "mine" and len(loaded.predict(RECORDS["ranking"])) == 2
