"""Runs a model on files. Whatever goes wrong with one input, the others go on."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ml.engine.base.errors import Failure, InputError, ProjectError
from ml.engine.base.journal import Event, Progress, Warn
from ml.engine.recipe.recipe import PredictHook, Recipe
from ml.engine.recipe.references import resolve
from ml.engine.serving.outputs import Files, Outputs

Work = Mapping[Path, Callable[[], list[Path]]]
"""For each input, what writes its result in each format and returns those files."""
Reader = Callable[..., AbstractContextManager[Mapping[Path, Callable[[], Files]]]]
"""Given inputs, a folder, formats, `warn` and `show`: for each input, what gives all its files."""
_LONG_DOCUMENT = 20  # pages


def takes_options(recipe: Recipe, names: Collection[str]) -> bool:
    """Whether its `predict` has arguments of these names."""
    if recipe.predict is None:
        return False
    return set(names) <= set(inspect.signature(resolve(recipe.predict)).parameters)


class Prediction:
    """One run of `predict`. Its results, by input, are whole as far as it has come."""

    def __init__(
        self,
        outputs: Outputs,
        on_event: Callable[[Event], None],
        on_failure: Callable[[str], None],
        on_done: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.written: dict[str, list[str]] = {}
        self.failed: dict[str, str] = {}
        self.warnings: dict[str, list[str]] = {}
        self.confidences: dict[str, list[float]] = {}
        """Of each of an input's results, where the model gives any."""
        self._outputs = outputs
        self._on_done = on_done
        self._on_event = on_event
        self._on_failure = on_failure
        self._current: Path | None = None
        self._warnings_for_all: list[str] = []

    def run(
        self,
        recipe: Recipe,
        model: Any,
        inputs: Sequence[Path],
        kinds: Sequence[str],
        extras: Path | None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Raises `ProjectError` if there is nothing that it could work on."""
        self._run(inputs, lambda found: self._plan(recipe, model, found, kinds, extras, options))

    def run_with(self, reader: Reader, inputs: Sequence[Path], kinds: Sequence[str]) -> None:
        """The same in another way than the recipe's `predict`."""

        def show(done: int, total: int) -> None:
            if total >= _LONG_DOCUMENT:
                self._on_event(Progress(f"pages of {self._current}", done, total))

        def plan(found: Sequence[Path]) -> Work:
            work = stack.enter_context(reader(found, self._outputs.folder, kinds, self._warn, show))
            return {file: partial(self._write_all, step) for file, step in work.items()}

        with ExitStack() as stack:
            self._run(inputs, plan)

    def _run(self, inputs: Sequence[Path], plan: Callable[[Sequence[Path]], Work]) -> None:
        present = [given for given in inputs if self._is_there(given)]
        if not present:
            raise ProjectError("there is no input to read")
        try:
            work = plan(present)
        except Exception as error:
            self.failed |= {str(given): _reason(given, error) for given in present}
            if isinstance(error, InputError):
                raise ProjectError(str(error)) from None
            raise
        for done, (file, write) in enumerate(work.items()):
            self._on_event(Progress("reading", done, len(work)))
            self._current = file
            if self._warnings_for_all:
                self.warnings[str(file)] = list(self._warnings_for_all)
            try:
                if outputs := write():
                    self.written[str(file)] = [str(output) for output in outputs]
            except Exception as error:
                self._fail(file, error)
            self._on_done(str(file))

    def _plan(
        self,
        recipe: Recipe,
        model: Any,
        inputs: Sequence[Path],
        kinds: Sequence[str],
        extras: Path | None,
        options: Mapping[str, Any] | None,
    ) -> Work:
        if recipe.predict is None:
            from ml.engine.serving.record_files import predict_records

            return predict_records(
                model, inputs, kinds, self._outputs, self._warn, self._note_confidences
            )
        hook: PredictHook = partial(resolve(recipe.predict), **options or {})
        by_input: dict[Path, list[Callable[[], Any]]] = {}
        formats: Sequence[str | None] = kinds or [None]
        with self._outputs.guarding():
            for kind in formats:
                work = hook(model, inputs, self._outputs.folder, kind, extras, self._warn)
                for file, step in work.items():
                    by_input.setdefault(Path(file), []).append(step)
        return {file: partial(self._write, steps) for file, steps in by_input.items()}

    def _write(self, steps: Sequence[Callable[[], Any]]) -> list[Path]:
        """Each step has either written its file, or returns the bytes of its files."""
        with self._outputs.guarding():
            results = [step() for step in steps]
        self._note_confidences(getattr(results[0], "confidences", ()))
        unwritten = [result for result in results if isinstance(result, Mapping)]
        if unwritten:
            self._outputs.write({file: data for part in unwritten for file, data in part.items()})
        return [next(iter(r)) if isinstance(r, Mapping) else r for r in results]

    def _write_all(self, step: Callable[[], Files]) -> list[Path]:
        files = step()
        self._note_confidences(getattr(files, "confidences", ()))
        if files:
            self._outputs.write(files)
        return [file for file, content in files.items() if content is not None]

    def _note_confidences(self, confidences: Iterable[float]) -> None:
        self.confidences.setdefault(str(self._current), []).extend(confidences)

    def _is_there(self, given: Path) -> bool:
        try:
            given.stat()
        except OSError as error:
            self._fail(given, error)
            return False
        return True

    def _fail(self, file: Path, error: Exception) -> None:
        self.failed[str(file)] = _reason(file, error)
        self._on_failure(self.failed[str(file)])

    def _warn(self, text: str) -> None:
        """A warning is about the input at hand or, before the first, about all. Each shows once."""
        if self._current is None:
            said = self._warnings_for_all
        else:
            said = self.warnings.setdefault(str(self._current), [])
        plain = text.removeprefix(f"{self._current}: ")
        if plain not in said:
            said.append(plain)
            self._on_event(Warn(text))


def _reason(file: Path, error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or file}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"{file}: there is not enough memory for it"
    return f"{file}: {type(error).__name__}: {error}"
