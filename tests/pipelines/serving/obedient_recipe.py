"""A user's recipe without torch. Its model multiplies, and misbehaves on order."""

import json
import multiprocessing
import os
import time
from pathlib import Path

from trainwright import Config, Recipe, Step


class Settings(Config):
    factor: int = 1
    fault: str = ""


def make(config, context):
    (context.output / "settings").write_text(config.model_dump_json())


def evaluate(config, context):
    return {"factor": json.loads((context.inputs["model"] / "settings").read_text())["factor"]}


class Model:
    def __init__(self, folder):
        self.settings = Settings.model_validate_json((folder / "settings").read_text())
        if self.settings.fault == "crashes" and multiprocessing.parent_process():  # in a worker
            os._exit(1)

    def predict(self, records):
        if self.settings.fault == "fails":
            raise RuntimeError("its weights do not fit")
        return [self._obey(record) for record in records]

    def _obey(self, record):
        if "crash" in record:
            os._exit(1)
        if "bug" in record:
            raise RuntimeError("a bug of its own")
        if "note" in record:
            Path("noted").touch()
        while "wait" in record and not Path("go on").exists():
            time.sleep(0.02)
        return {"y": self.settings.factor * record["x"]}


steps = [Step("model", make, Settings), Step("evaluate", evaluate, inputs=["model"])]
recipe = Recipe("times", steps, load=Model, metric="factor")
