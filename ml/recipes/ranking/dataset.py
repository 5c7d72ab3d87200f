"""The `dataset` step, `trainwright check`, and the built-in rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ml.datasets.intake import dataset_metrics, findings, refuse_export
from ml.datasets.rows import RowIntake, RowRules, values_of
from ml.datasets.splits import Placed, Splits
from ml.engine import Context, InputError
from ml.nn.saved import save_settings
from ml.reading.records import Record
from ml.recipes.ranking.features import read_features, read_labels
from ml.recipes.ranking.row_ids import row_id
from ml.recipes.ranking.settings import Columns

_TOPICS = ("art", "cars", "cooking", "football", "money", "music", "science", "travel")


def build_dataset(config: Columns, context: Context) -> dict[str, float]:
    intake = _intake(config, context)
    splits = intake.store(context.sources["rows"], config.max_rejected, context)
    _warn_of_equal_rows(splits, intake, context)
    save_settings(config.or_built_in(), context)
    return dataset_metrics(splits, intake)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    config = configs["dataset"]
    intake = _intake(config, context)
    splits = intake.check(context.sources["rows"], config.max_rejected, context)
    _warn_of_equal_rows(splits, intake, context)
    return findings(splits, intake)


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
        "clicked": int(rng.random() < expit(appeal + has_picture - 0.5)),
        "replied": int(rng.random() < expit(appeal - 0.4 * np.log1p(followers))),
    }


def _intake(config: Columns, context: Context) -> RowIntake:
    if not config.labels and any(entry.settings.path for entry in context.sources["rows"]):
        raise InputError(
            "name your columns, as in `steps: {dataset: {labels: [clicked], continuous: [price], "
            "categorical: [country]}}`"
        )
    columns = config.or_built_in()
    widths: dict[str, int] = {}

    def examine(record: Record) -> tuple[Any, Any]:
        labels = read_labels(record, columns)
        read_features(record, columns, widths)
        return values_of(record, columns.features), labels

    rules = RowRules(
        columns.labels + columns.features,
        examine,
        impression,
        split_by=columns.group_columns,
        numbers=columns.numbers,
        aliases=lambda record: (row_id(record, set(record) - set(columns.labels)),),
    )
    return RowIntake(rules, merge=False)


def _warn_of_equal_rows(splits: Splits[Placed], intake: RowIntake, context: Context) -> None:
    """Equal rows share a split, so few kinds of row make a test set unlike the training set."""
    if any(s.placed.split in ("test", "val") or s.placed.group for s in intake.accepted):
        return
    kinds = len({placed.digest for placed in splits.index})
    if kinds < len(splits.index) / 2:
        context.warn(
            f"the {len(splits.index):,} rows have only {kinds:,} different sets of features, and "
            "equal rows share a split. Name a column that tells rows or users apart, as in "
            "`steps: {dataset: {split_by: id}}`"
        )
