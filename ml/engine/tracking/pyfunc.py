"""The MLflow face of a model folder. MLflow stores this file as it is, so nothing is pickled."""

from pathlib import Path
from typing import Any

import mlflow

import trainwright


class TrainwrightModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self._model = trainwright.load_model(Path(context.artifacts["model"]))

    # No hints: MLflow would enforce them as a schema, and each recipe has its own kind of input.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        return getattr(self._model, "serve", self._model.predict)(model_input)


mlflow.models.set_model(TrainwrightModel())
