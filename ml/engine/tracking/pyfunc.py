"""The MLflow face of a model folder. MLflow stores this file as it is, so nothing is pickled."""

from itertools import starmap
from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from mlflow.types.schema import DataType, Schema

import trainwright


class TrainwrightModel(PythonModel):
    # MLflow wants hints to enforce as a schema, but each recipe has its own kind of input.
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self._model = trainwright.load_model(Path(context.artifacts["model"]))
        self._columns = context.model_config["columns"]
        self._vectors = context.model_config["vectors"]
        if self._columns:
            Schema.pandas_types = _csv_types  # type: ignore[method-assign]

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
        if any(1 in record for record in records):
            raise ValueError(f"name the columns of each record: {', '.join(self._columns)}")
        if len(records) == 1 and records[0] and all(starmap(self._is_column, records[0].items())):
            records = _transposed(records[0])  # MLflow took the columns for one record
        # Plain values, as they came or as the model's only column.
        for name in (0, *self._columns) if len(self._columns) == 1 else (0,):
            if all(list(record) == [name] for record in records):
                return [record[name] for record in records]
        return records

    def _is_column(self, name: Any, value: Any) -> bool:
        if not isinstance(value, list):
            return False
        if name in self._vectors:
            return not all(isinstance(item, int | float | dict) for item in value)
        return bool(self._vectors) or all(isinstance(item, str) for item in value)


def _csv_types(self: Schema) -> list[Any]:
    """MLflow's own method refuses columns of any type, and with them every CSV request.

    It has no setting for that. Here they stay text, which the model reads as it does a CSV file.
    """
    return [
        kind.to_pandas() if isinstance(kind, DataType) else object for kind in self.input_types()
    ]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _transposed(columns: dict[Any, Any]) -> list[dict[Any, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


set_model(TrainwrightModel())
