import ast

import pytest

import ml.engine
from tests.support import ROOT


def imports(package):
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("ml", ("dagster", "pipelines")),
        ("ml/engine", ("ml.recipes",)),
        ("pipelines", ("ml.recipes", "torch")),
    ],
)
def test_imports_run_one_way(package, forbidden):
    assert [name for name in imports(package) if name.startswith(forbidden)] == []


def test_recipes_take_only_public_names_from_the_engine():
    taken = {name for name in imports("ml/recipes") if name.startswith("ml.engine")}
    assert taken and taken <= {f"ml.engine.{name}" for name in ml.engine.__all__}
