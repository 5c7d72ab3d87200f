"""A worker's side. It holds one version at a time, and keeps its libraries from one to the next."""

import gc
import json
import sys
import tempfile
import traceback
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json

from ml.engine.base.errors import Failure, InputError, known_cause
from ml.engine.recipe.model_folder import load_folder, takes_columns
from ml.reading.parsing import BadRecord, parse_json
from ml.tables.files.workers import OnPage
from pipelines.serving.messages import Extract, Load, Loaded, Predict, Reply, refusal

_SHAPE = 'the body should be {"inputs": [...]}, with an entry for each prediction'
_MISFITS = (LookupError, TypeError, ValueError)
"""How a user's model meets a record that lacks a column, or has a wrong value."""


class Answers:
    def __init__(self, name: str, scratch: str) -> None:
        """`name` is what the user called the model. The server removes the folder `scratch`."""
        self._name = name
        self._scratch = scratch
        self._model: Any = None
        self._number: int | None = None

    def __call__(self, task: Load | Predict | Extract | list[Predict], on_page: OnPage) -> Any:
        """No error leaves as it is, since the server may lack the code to unpickle it."""
        if isinstance(task, list):
            return self._together(task, on_page)
        try:
            if isinstance(task, Load):
                return self._load(task)
            return (
                self._predict(task) if isinstance(task, Predict) else self._extract(task, on_page)
            )
        except (Exception, SystemExit) as error:
            cause = known_cause(error) or f"{type(error).__name__}: {error}"
            if isinstance(task, Load):
                raise Failure(str(cause)) from None
            if isinstance(error, InputError | BadRecord):
                return refusal(422, error)
            if isinstance(task, Predict) and isinstance(error, _MISFITS):
                return refusal(422, f"the model cannot take this input: {cause}")
            traceback.print_exc()
            return refusal(500, cause)

    def _load(self, task: Load) -> Loaded:
        tempfile.tempdir = self._scratch  # a worker is ended by force, and cleans nothing up
        if self._model is not None:
            self._model = None
            gc.collect()
        self._model, self._number = load_folder(task.version.folder), task.version.number
        if self._reads_tables():
            from pipelines.serving.documents import try_on_a_page

            try_on_a_page(self._model)
        elif task.is_trial:
            with suppress(InputError, BadRecord):  # it may want other inputs, and says so
                self._reply(self._predictions(self._trial_inputs(task.recent)))
        torch = sys.modules.get("torch")
        on_a_gpu = bool(torch and torch.cuda.is_initialized())
        return Loaded(on_a_gpu, hasattr(self._model, "__dict__") and takes_columns(self._model))

    def _trial_inputs(self, recent: Predict | None) -> list[Any]:
        """Without a request to go by, only our own models are known to take a blank record."""
        if recent and (inputs := _inputs_of(recent.body)):
            return inputs[:1]
        served = getattr(self._model, "_served_columns", ())
        return [dict.fromkeys(self._model.columns or served[:1], "")] if served else []

    def _predict(self, task: Predict) -> Reply:
        return self._reply(self._predictions(_inputs_of(task.body)))

    def _together(self, tasks: list[Predict], on_page: OnPage) -> list[Reply]:
        """If one of them is bad, each half is tried apart, until it stands alone."""
        if len(tasks) == 1:
            return [self(tasks[0], on_page)]
        with suppress(Exception):
            inputs = [_inputs_of(task.body) for task in tasks]
            results = iter(self._predictions(list(chain.from_iterable(inputs))))
            return [self._reply(list(islice(results, len(own)))) for own in inputs]
        half = len(tasks) // 2
        return self._together(tasks[:half], on_page) + self._together(tasks[half:], on_page)

    def _predictions(self, inputs: list[Any]) -> Any:
        """A model's `serve` gives what its `predict` does, in a form that JSON can hold."""
        predict = getattr(self._model, "serve", None) or self._model.predict
        return predict(inputs) if inputs else []

    def _reply(self, predictions: Any) -> Reply:
        answer = {"predictions": predictions, "version": self._number}
        return Reply(to_json(answer, inf_nan_mode="null", bytes_mode="base64", fallback=_plain))

    def _extract(self, task: Extract, on_page: OnPage) -> Reply:
        if not self._reads_tables():
            return refusal(404, f"{self._name} is no table model, so it cannot extract tables")
        from pipelines.serving.documents import answer

        return answer(self._model, self._name, self._number, task, on_page)

    def _reads_tables(self) -> bool:
        """Other models need not wait for the reader of tables to be imported."""
        tables = sys.modules.get("ml.tables.model")
        return bool(tables and isinstance(self._model, tables.TableModel))


def _inputs_of(body: bytes) -> list[Any]:
    try:
        values = parse_json(body.decode(json.detect_encoding(body)))
    except UnicodeError:
        raise BadRecord(f"it is not JSON in UTF-8; {_SHAPE}") from None
    if not (isinstance(values, dict) and isinstance(values.get("inputs"), list)):
        raise BadRecord(_SHAPE)
    if others := sorted(values.keys() - {"inputs"}):
        raise BadRecord(f"'{others[0]:.60}' is not known; {_SHAPE}")
    return values["inputs"]


def _plain(value: Any) -> Any:
    """Of a frame, an array or a tensor."""
    if hasattr(value, "columns"):
        return value.to_dict("records")
    return value.tolist() if hasattr(value, "tolist") else str(value)
