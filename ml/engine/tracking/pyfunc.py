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
        self._columns = context.model_config["columns"]

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        if hasattr(self._model, "serve") and not self._columns:
            return self._model.serve(model_input)
        return getattr(self._model, "serve", self._model.predict)(self._records(model_input))

    def _records(self, request: Any) -> Any:
        """MLflow turns its four kinds of request into frames, mappings of columns, and lists."""
        if isinstance(request, dict):
            columns = {name: _plain(values) for name, values in request.items()}
            is_one_record = not all(isinstance(values, list) for values in columns.values())
            request = [columns] if is_one_record else _transposed(columns)
        elif hasattr(request, "columns"):
            request = request.to_dict("records")
        if not isinstance(request, list) or not all(isinstance(item, dict) for item in request):
            return request
        records = [{name: _plain(value) for name, value in item.items()} for item in request]
        if not self._columns:
            return records
        if len(records) == 1 and records[0] and all(map(_is_texts, records[0].values())):
            records = _transposed(records[0])  # MLflow took columns of text for one record
        # Plain values, as they came or as the model's only column.
        for name in (0, *self._columns) if len(self._columns) == 1 else (0,):
            if all(list(record) == [name] for record in records):
                return [record[name] for record in records]
        return records


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _transposed(columns: dict[Any, Any]) -> list[dict[Any, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


set_model(TrainwrightModel())
