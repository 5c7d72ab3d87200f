"""A team's recipe, spread over files in the usual ways. It fits y = 2x + 1, without torch."""

import os
import subprocess
import sys
from importlib import invalidate_caches
from pathlib import Path

from ml.engine.project import recipe_code
from tests.support import write_project

FILES = {
    "prices.py": """
import json
import pickle
from pathlib import Path

from features import scale
from trainwright import Recipe, Source, Step

HERE = Path(__file__).parent


def dataset(config, context):
    [entry] = context.sources["sales"]
    (context.output / "rows.json").write_bytes(entry.read("rows.json"))


def rows(context):
    return json.loads((context.inputs["dataset"] / "rows.json").read_text())


def model(config, context):
    from layers.line import Line

    x, y = rows(context)[1]
    (context.output / "line.pickle").write_bytes(pickle.dumps(Line((y - 1) / scale(x))))


class Model:
    def __init__(self, folder):
        self.line = pickle.loads((folder / "line.pickle").read_bytes())

    def of_scaled(self, value):
        from layers import rounding

        return rounding.tidy(self.line(value) + json.loads((HERE / "offset.json").read_text()))

    def predict(self, records):
        return [{"price": self.of_scaled(scale(float(record["x"])))} for record in records]


def evaluate(config, context):
    loaded = Model(context.inputs["model"])
    errors = [abs(loaded.of_scaled(scale(x)) - y) for x, y in rows(context)]
    return {"error": sum(errors) / len(errors)}


steps = [
    Step("dataset", dataset, inputs=["sales"]),
    Step("model", model, inputs=["dataset"]),
    Step("evaluate", evaluate, inputs=["dataset", "model"], version=1),
]
recipe = Recipe("prices", steps, Model, "error", {"error": "lower"}, {"sales": Source})
""",
    "features.py": "def scale(x):\n    return x / 2\n",
    "layers/__init__.py": "",
    "layers/line.py": """
class Line:
    def __init__(self, slope):
        self.slope = slope

    def __call__(self, x):
        return self.slope * x
""",
    "layers/rounding.py": """
import importlib


def tidy(value):
    return round(value, importlib.import_module("layers.digits").DIGITS)
""",
    "layers/digits.py": "DIGITS = 3\n",
    "offset.json": "3",
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def team_project(folder, files=FILES, recipe="src/prices.py:recipe"):
    write_files(folder / "src", files)
    write_files(folder, {"sales/rows.json": str([[x, 2 * x + 1] for x in range(10)])})
    sources = {"sales": {"path": "sales"}} if files is FILES else {}
    return write_project(folder / "prices.yaml", recipe=recipe, sources=sources)


def edit(name, old, new):
    file = Path("src", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    restart()


def restart():
    """Forgets the team's modules, as a new process would."""
    here = str(Path.cwd())
    for name, module in list(sys.modules.items()):
        if here in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]
    recipe_code._AS_IMPORTED.clear()
    invalidate_caches()


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *identity, *arguments], text=True, env=environment)
