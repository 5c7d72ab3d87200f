import ast

import pytest

import ml.engine
from ml.engine.recipe import BUILT_IN
from tests.support import ROOT

MAY_IMPORT = {
    "pipelines": ("pipelines", "ml.engine"),
    "ml/engine": ("ml.engine", "ml.reading"),
    "ml/reading": ("ml.reading",),
    "ml/datasets": ("ml.datasets", "ml.engine", "ml.reading"),
    "ml/nn": ("ml.nn", "ml.engine"),
    **{
        f"ml/recipes/{name}": (
            f"ml.recipes.{name}",
            "ml.engine",
            "ml.datasets",
            "ml.reading",
            "ml.nn",
        )
        for name in BUILT_IN
    },
}


def imports(package):
    for file in (ROOT / package).rglob("*.py"):
        if file.name == "pyfunc.py":  # MLflow stores it with each model, as a user's program
            continue
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    own = {
        name for name in imports(package) if name.startswith(("ml.", "pipelines", "trainwright"))
    }
    assert own and {name for name in own if not name.startswith(MAY_IMPORT[package])} == set()


@pytest.mark.parametrize(
    ("package", "libraries"), [("ml", ("dagster",)), ("pipelines", ("torch", "lightning"))]
)
def test_libraries_stay_on_their_side(package, libraries):
    assert [name for name in imports(package) if name.startswith(libraries)] == []


@pytest.mark.parametrize("package", ["ml/recipes", "ml/datasets", "ml/nn"])
def test_recipes_take_only_public_names_from_the_engine(package):
    taken = {name for name in imports(package) if name.startswith("ml.engine")}
    assert taken and taken <= {f"ml.engine.{name}" for name in ml.engine.__all__}
