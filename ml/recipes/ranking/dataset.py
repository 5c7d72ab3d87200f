"""The `dataset` step, `trainwright check`, and the built-in rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ml.datasets.intake import dataset_metrics, findings, refuse_export
from ml.datasets.rows import RowIntake, RowRules
from ml.engine import Context, InputError
from ml.nn.saved import save_settings
from ml.reading.records import Record
from ml.reading.values import as_name, is_missing
from ml.recipes.ranking.features import read_features, read_labels
from ml.recipes.ranking.settings import Columns

_TOPICS = ("art", "cars", "cooking", "football", "money", "music", "science", "travel")


def build_dataset(config: Columns, context: Context) -> dict[str, float]:
    intake = _intake(config, context)
    splits = intake.store(context.sources["rows"], config.max_rejected, context)
    save_settings(config.or_built_in(), context)
    return dataset_metrics(splits, intake)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    config = configs["dataset"]
    intake = _intake(config, context)
    return findings(intake.check(context.sources["rows"], config.max_rejected, context), intake)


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
        # Unused columns count too, so that a row keeps its split as features come and go.
        given = {
            name: value if isinstance(value, list | dict | bytes) else as_name(value, name)
            for name, value in sorted(record.items())
            if name not in columns.labels and not is_missing(value)
        }
        return given, labels

    return RowIntake(RowRules(columns.labels + columns.features, examine, impression), merge=False)
