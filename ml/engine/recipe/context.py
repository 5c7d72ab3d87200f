"""All that a step may know and do besides its own config."""

from __future__ import annotations

import datetime
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ml.engine.base import journal
from ml.engine.base.config import Config
from ml.engine.base.errors import InputError
from ml.engine.base.file_names import JOURNAL, SAMPLE_SCORES, WORK
from ml.engine.base.files import read_json, write_atomically, write_json
from ml.engine.recipe.runtime import Runtime, choose_device
from ml.engine.recipe.source import SourceFiles
from ml.engine.store.memo import Memo
from ml.engine.store.shared_folders import SharedFolders
from ml.engine.store.store import remove

if TYPE_CHECKING:
    import torch

    from ml.engine.recipe.spreading import Spreader

Item = TypeVar("Item")

_SECONDS_BETWEEN_PROGRESS = 0.5


@dataclass
class Context:
    output: Path
    """The folder to write to. With several ranks, only rank 0 should."""
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """The folder of each step in `Step.inputs`."""
    sources: Mapping[str, list[SourceFiles]] = field(default_factory=dict)
    """The entries of each source in `Step.inputs`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options in `Step.options`."""
    runtime: Runtime = field(default_factory=Runtime)
    rank: int = 0
    world_size: int = 1
    excluded: frozenset[str] = frozenset()
    """For `evaluate`: ids of test samples to leave out, which this model or its rival has seen."""
    _: KW_ONLY
    title: str = ""
    """The project and the date, to head a report. It is in no key: others may reuse the output."""
    _seed: int | None = None
    _date: datetime.date | None = None
    _shown_at: float = 0.0
    _next_steps: dict[str, int] = field(default_factory=dict)
    _fits: int = 0
    _replaced: Callable[[Any, Context], Any] | None = None
    _has_own_copy: bool = False
    """It is the first rank of a node that cannot see rank 0's `output`, and fills its own."""
    _shared_work: Path | None = None

    @property
    def seed(self) -> int:
        if self._seed is None:
            raise InputError("a step that reads the seed needs `trains=True` or `seeded=True`")
        return self._seed

    @property
    def date(self) -> datetime.date:
        """The run's date."""
        if self._date is None:
            raise InputError("a step that reads the date needs `dated=True`")
        return self._date

    @property
    def device(self) -> torch.device:
        return choose_device(self.runtime)

    @property
    def _keeps_folder(self) -> bool:
        return self.rank == 0 or self._has_own_copy

    def run_replaced(self, config: Config) -> dict[str, Any]:
        """Does the work of the step that this one replaces, and returns its metrics."""
        if self._replaced is None:
            raise InputError("run_replaced is for a step that `Recipe.extend` got under `replace`")
        return dict(self._replaced(config, self) or {})

    def log(self, message: str) -> None:
        """Shows in the terminal and in Dagster's run log."""
        self._emit(journal.Info(message))

    def warn(self, message: str) -> None:
        self._emit(journal.Warn(message))

    def log_metrics(self, values: Mapping[str, float], step: int | None = None) -> None:
        """Points on curves in MLflow. Without a `step`, each follows its curve's last point."""
        if step is None:
            step = max((self._next_steps.get(name, 0) for name in values), default=0)
        self._next_steps |= dict.fromkeys(values, step + 1)
        self._emit(journal.Metrics(step, {name: float(value) for name, value in values.items()}))

    def log_samples(self, scores: Mapping[str, Mapping[Any, float]]) -> None:
        """For `evaluate`: by metric, each sample's score by its id. Their mean is the metric."""
        if self.rank == 0:
            plain = {
                metric: {str(sample): float(score) for sample, score in own.items()}
                for metric, own in scores.items()
            }
            if not all(math.isfinite(v) for own in plain.values() for v in own.values()):
                raise InputError("log_samples was given a score that is not finite")
            file = self.output / SAMPLE_SCORES
            write_json(file, read_json(file, {}) | plain, indent=None)

    def attach(self, file: Path) -> None:
        """Logs a file of the output to MLflow. Dagster also shows PNG and Markdown files."""
        self._emit(journal.Attachment(file.relative_to(self.output).as_posix()))

    def check(self, name: str, passed: bool, message: str) -> None:
        """Reports one of `Step.checks`. To stop the pipeline as well, raise `InputError`."""
        self._emit(journal.CheckResult(name, bool(passed), message))

    def progress(
        self, items: Iterable[Item], label: str, total: int | None = None
    ) -> Iterator[Item]:
        """Yields the items, with a progress bar."""
        if total is None and isinstance(items, Sized):
            total = len(items)
        self._advance(label, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self._advance(label, done, total)

    def share(self, count: int) -> range:
        """This rank's indices. The ranks together have each index below `count` exactly once."""
        return range(self.rank, count, self.world_size)

    def gather(self, value: Item) -> list[Item]:
        """Every rank's value, in rank order. Every rank must call it."""
        if self.world_size == 1:
            return [value]
        import torch.distributed

        values: list[Any] = [None] * self.world_size
        torch.distributed.all_gather_object(values, value)
        return values

    def scratch(self, name: str, prepare: Callable[[Path], None]) -> Path:
        """A folder that rank 0 fills once, for all ranks and retries. It is not stored.

        Where nodes share no disk, the first rank of each fills its own.
        """
        folder = self.output / WORK / "scratch" / name
        if self._keeps_folder and not folder.exists():
            unfinished = Path(f"{folder}.partial")
            remove(unfinished)
            unfinished.mkdir(parents=True)
            prepare(unfinished)
            unfinished.rename(folder)
        while not folder.exists():  # not a barrier, which would time out on a long preparation
            time.sleep(0.1)
        return folder

    def _spreader(self, name: str) -> Spreader:
        """`name` is of its memo, and must change whenever the work's results could."""
        from ml.engine.recipe.spreading import Spreader

        folder = self._shared_work if self.rank == 0 else None
        memo = Memo(folder / f"{name}-{sys.implementation.cache_tag}.db") if folder else None
        return Spreader(memo, self.share, self.gather, self.world_size, not self.runtime.debug)

    def _fill_once(
        self, folders: Sequence[str], fill: Callable[[str, int], None], label: str
    ) -> None:
        """Fills these folders of the output, on all cores, unless some run has done so before.

        Each one's name is a digest of all that goes into it. `fill` gets a number of threads.
        """
        from ml.engine.recipe.spreading import each_on_a_core

        shared = SharedFolders(self._shared_work) if self._shared_work else None
        new = [name for name in folders if not (shared and shared.recall(self.output / name))]
        done = each_on_a_core(fill, new, alone=self.runtime.debug)
        for name in self.progress(done, label, len(new)) if new else ():
            if shared:
                shared.keep(self.output / name)

    def _pass_on(self, file: Path) -> None:
        """Every rank calls it, and can then read that file of rank 0's."""
        if any(self.gather(self._has_own_copy)):
            import torch.distributed

            data = [file.read_bytes() if self.rank == 0 else b""]
            torch.distributed.broadcast_object_list(data)
            if self._has_own_copy:
                write_atomically(file, data[0])
            self.gather(None)

    def _advance(self, label: str, done: int, total: int | None, note: str = "") -> None:
        if done in (0, total) or time.monotonic() - self._shown_at > _SECONDS_BETWEEN_PROGRESS:
            self._shown_at = time.monotonic()
            self._emit(journal.Progress(label, done, total, note))

    def _emit(self, event: journal.Event) -> None:
        if self.rank == 0:
            (self.output / WORK).mkdir(exist_ok=True)
            journal.append(self.output / WORK / JOURNAL, event)
