"""The MLflow face of a model folder. MLflow stores this file as it is, so nothing is pickled."""

from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

import trainwright


class TrainwrightModel(PythonModel):
    # MLflow wants hints to enforce as a schema, but each recipe has its own kind of input.
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self._model = trainwright.load_model(Path(context.artifacts["model"]))

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        if hasattr(self._model, "serve"):
            return self._model.serve(model_input)
        is_frame = hasattr(model_input, "columns")
        return self._model.predict(model_input.to_dict("records") if is_frame else model_input)


set_model(TrainwrightModel())
