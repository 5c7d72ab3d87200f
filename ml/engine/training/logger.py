"""`self.logger`: Lightning's logger, on the step's own curves."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from ml.engine.base.files import write_atomically
from ml.engine.recipe.context import Context
from ml.engine.training.checkpoints import TrainingState


class CurveLogger(Logger):
    def __init__(self, context: Context, state: TrainingState, number: int, prefix: str) -> None:
        """`number` says which of the step's fits this is, and `prefix` starts its curves' names."""
        super().__init__()
        self.prefix = prefix
        self.experiment = _NoExperiment(context)
        self._context = context
        self._state = state
        self._number = number
        self._hyperparameters: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return "lightning_logs"

    @property
    def version(self) -> str:
        return f"fit{self._number}"

    @property
    def save_dir(self) -> str:
        return str(self._context.output)

    @property
    def log_dir(self) -> str:
        folder = self._context.output / self.name / self.version
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if metrics:
            named = {self.prefix + name: value for name, value in metrics.items()}
            self._context.log_metrics(named, self._state.step if step is None else int(step))

    def log_hyperparams(self, params: dict[str, Any] | Namespace, *_: Any, **__: Any) -> None:
        self._hyperparameters |= vars(params) if isinstance(params, Namespace) else params
        if self._hyperparameters and self._context.rank == 0:
            file = Path(self.log_dir, "hparams.json")
            text = json.dumps(self._hyperparameters, indent=2, default=str, skipkeys=True)
            write_atomically(file, text.encode())
            self._context.attach(file)


class _NoExperiment:
    """A rank has no tracking client. Code that was written for one goes on, with a warning."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._named: set[str] = set()

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)

        def warn(*_: Any, **__: Any) -> None:
            if name not in self._named:
                self._named.add(name)
                self._context.warn(
                    f"self.logger.experiment.{name} keeps nothing: use self.log or "
                    "self.logger.log_metrics for numbers, and context.attach for a file"
                )

        return warn
