"""The `dataset` step, `trainwright check`, and the built-in rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ml.cores import usable_cores
from ml.datasets.digests import different
from ml.datasets.intake import Intake, dataset_metrics, findings, refuse_export
from ml.datasets.rows import digest_of, lacking_note, tested_dates
from ml.datasets.settings import RowSource
from ml.datasets.splits import Placed, Splits
from ml.engine import Context, InputError, SourceFiles
from ml.nn.saved import save_settings
from ml.reading.batches import batches_of, read_batches
from ml.reading.inputs import unpacked_name
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record
from ml.recipes.ranking.prepared import VERSION, prepare
from ml.recipes.ranking.rows import File, Rows
from ml.recipes.ranking.settings import Columns
from ml.recipes.ranking.splitting import split_rows

_TOPICS = ("art", "cars", "cooking", "football", "money", "music", "science", "travel")
_FEWEST_TO_JUDGE = 100  # rows of a date, for a column that is empty in all to count as gone


def build_dataset(config: Columns, context: Context) -> dict[str, float]:
    intake = _RowIntake(config, context)
    splits = intake.settle(config.max_rejected, context)
    intake.rows.save()
    save_settings(config.or_built_in(), context)
    return dataset_metrics(splits, intake)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    config = configs["dataset"]
    intake = _RowIntake(config, context)
    return findings(intake.review(config.max_rejected, context), intake)


def impression(number: int) -> Record:
    """A made-up post, shown to a made-up reader."""
    rng = np.random.default_rng(number)
    topic, interest = rng.choice(_TOPICS, 2).tolist()
    age = rng.exponential(12)
    followers = rng.lognormal(5, 2)
    taste = rng.normal(size=4)
    has_picture = rng.random() < 0.4
    matches = topic == interest
    appeal = 2 * matches + taste[0] * taste[1] - 0.5 * np.log1p(age)
    return {
        "age_hours": round(age, 2),
        "followers": int(followers),
        "has_picture": int(has_picture),
        "topic": topic,
        "interest": interest,
        "taste": taste.round(3).tolist(),
        "clicked": int(rng.random() < _chance(appeal + has_picture - 0.5)),
        "replied": int(rng.random() < _chance(appeal - 0.4 * np.log1p(followers))),
    }


def _chance(logit: float) -> float:
    return float(1 / (1 + np.exp(-logit)))


class _RowIntake(Intake[Placed]):
    """It counts its rows, and has no `accepted`."""

    def __init__(self, config: Columns, context: Context) -> None:
        super().__init__("records")
        entries = context.sources["rows"]
        if not config.labels and any(entry.hashes for entry in entries):
            raise InputError(
                "name your columns, as in `steps: {dataset: {labels: [clicked], continuous: "
                "[price], categorical: [country]}}`"
            )
        self._columns, self._context = config.or_built_in(), context
        self._tested = tested_dates(entries, config.test_days)
        files = self._prepare(entries)
        self._places = [place for place, _ in files]
        self.rows = Rows(context.output, [file for _, file in files])
        self._take_stock()
        self._require_same_columns()

    def count(self, real: bool = False) -> int:
        pairs = zip(self.rows.files, self.rows.counts, strict=True)
        return sum(count for file, count in pairs if not (real and file.is_synthetic))

    def split(self, fill: bool) -> Splits[Placed]:
        splits = split_rows(self.rows, self._columns, self._tested, self._places, fill)
        self.require_days(splits, self._tested)
        self._warn_of_equal_rows()
        return splits

    def _prepare(self, entries: list[SourceFiles]) -> list[tuple[str, File]]:
        columns, files, drawn = self._columns, [], 0
        settings = columns.model_dump(mode="json", exclude={"max_rejected", "sampled"})
        settings["test_days"] = bool(columns.test_days)
        sources: dict[str, tuple[SourceFiles, str]] = {}
        for entry in entries:
            source = entry.settings
            assert isinstance(source, RowSource)
            if source.synthetic:
                files.append(("synthetic", self._draw(range(drawn, drawn + source.synthetic))))
                drawn += source.synthetic
            for name, sha in entry.hashes.items():
                kind = unpacked_name(name).suffix.lower()
                folder = f"files/{digest_of([VERSION, sha, kind, settings])}"
                sources[folder] = entry, name
                file = File(folder, entry.arrival(name), source.split_of(name))
                files.append((str(entry.root / name), file))

        def prepare_file(folder: str, threads: int) -> None:
            (entry, name), notes = sources[folder], Notes()
            try:
                with entry.open(name) as file:
                    batches = read_batches(file, name, columns.required, notes, columns.numbers)
                    prepare(batches, notes, columns, self._context.output / folder, threads)
            except BadRecord as fault:
                raise InputError(fault.at(entry.root / name)) from None

        self._context._fill_once(list(sources), prepare_file, "preparing files")
        return files

    def _draw(self, numbers: range) -> File:
        file = File(f"synthetic-{numbers.start}", "", None, is_synthetic=True)
        names = self._columns.labels + self._columns.features
        batches = batches_of(((number + 1, impression(number)) for number in numbers), names)
        prepare(batches, Notes(), self._columns, self._context.output / file.folder, usable_cores())
        return file

    def _take_stock(self) -> None:
        rows = self.rows
        for place, file, about in zip(self._places, rows.files, rows.abouts, strict=True):
            self.by_date[file.date] += sum(about.parts)
            for line, reason in about.rejected.items():
                self.reject(place, line, BadRecord(reason), file.date)
            for note in about.notes:
                self.note(note, place)
            for setting, (count, line) in () if file.is_synthetic else about.lacking.items():
                self.note(lacking_note(setting), f"{place}, line {line}", count)

    def _require_same_columns(self) -> None:
        """A column that has changed upstream would otherwise be trained on as missing values."""
        rows, widths = self.rows, dict[str, int]()
        filled: dict[str, Counter[str]] = defaultdict(Counter)
        for place, file, about in zip(self._places, rows.files, rows.abouts, strict=True):
            filled[file.date].update(about.filled)
            for name, width in about.widths.items():
                if widths.setdefault(name, width) != width:
                    raise InputError(
                        f"{place}: '{name}' has {width} values, and {widths[name]} in earlier files"
                    )
        days = sorted(day for day in filled if day and self.by_date[day] >= _FEWEST_TO_JUDGE)
        for before, day in pairwise(days):
            for name in self._columns.features:
                if not filled[day][name] and filled[before][name] > self.by_date[before] / 2:
                    raise InputError(
                        f"the column '{name}' is empty in every row of {day}, and was not on "
                        f"{before}. Mend the data, `exclude` the date, or stop naming the column"
                    )

    def _warn_of_equal_rows(self) -> None:
        """Equal rows share a split, so few kinds of row make a test set unlike the training set."""
        columns = self._columns
        is_given = any(file.split in ("test", "val") for file in self.rows.files)
        if is_given or columns.unit_columns or columns.id or columns.test_days:
            return
        kinds = len(different(self.rows.array("units")))
        if kinds < self.count() / 2:
            self._context.warn(
                f"the {self.count():,} rows have only {kinds:,} different sets of features, and "
                "equal rows share a split. Name a column that tells rows or users apart, as in "
                "`steps: {dataset: {split_by: id}}`"
            )
