"""The `dataset` step, `trainwright check`, and the built-in texts."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml.datasets.intake import dataset_metrics, findings, refuse_export
from ml.datasets.rows import RowIntake, RowRules
from ml.datasets.splits import Placed, Splits
from ml.engine import Context, InputError
from ml.nn.saved import save_settings
from ml.reading.parsing import BadRecord
from ml.reading.records import Record
from ml.reading.values import as_name, as_text
from ml.recipes.text.settings import Columns

_OPENINGS = ("Hello,", "Good morning.", "Quick question:", "Sorry to write again, but", "Urgent:")
_TROUBLES = {
    "billing": ("I was charged twice", "the invoice shows a wrong total", "my refund is missing"),
    "delivery": ("the parcel has not arrived", "the box came crushed", "tracking shows nothing"),
    "account": ("I cannot sign in", "the reset link has expired", "my profile is locked"),
    "product": ("the battery will not charge", "the screen flickers", "a button is stuck"),
}
_CLOSINGS = ("Please help.", "Thanks in advance.", "What can I do?", "Call me back.", "")


def build_dataset(config: Columns, context: Context) -> dict[str, float]:
    intake = _intake(config)
    splits = intake.store(context.sources["texts"], config.max_rejected, context)
    if problem := _problem_with_labels(splits, intake, context):
        raise InputError(problem)
    save_settings(config, context)
    return dataset_metrics(splits, intake)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    config = configs["dataset"]
    intake = _intake(config)
    splits = intake.check(context.sources["texts"], config.max_rejected, context)
    if any(placed.split == "train" for placed in splits.index):
        problem = _problem_with_labels(splits, intake, context)
        context.check("labels_known", not problem, problem or "")
    return findings(splits, intake, classes=dict(Counter(intake.labels).most_common()))


def text_of(record: Mapping[str, Any], columns: Sequence[str]) -> str:
    text = " ".join(word for name in columns for word in as_text(record[name], name).split())
    if not text:
        raise BadRecord(f"it has no text in {' or '.join(map(repr, columns))}")
    return text


def ticket(number: int) -> tuple[str, str]:
    """A made-up message to a shop, and the team that should answer it."""
    rng = random.Random(number)
    team = rng.choice(list(_TROUBLES))
    trouble = f"{rng.choice(_TROUBLES[team])} (order {1000 + number})."
    return f"{rng.choice(_OPENINGS)} {trouble} {rng.choice(_CLOSINGS)}", team


def _intake(config: Columns) -> RowIntake:
    def examine(record: Record) -> tuple[str, str]:
        if not (label := as_name(record[config.label], config.label)):
            raise BadRecord(f"its label '{config.label}' is missing")
        return text_of(record, config.text), label

    def synthetic(number: int) -> Record:
        text, team = ticket(number)
        return {**dict.fromkeys(config.text), config.text[0]: text, config.label: team}

    columns = (*config.text, config.label)
    rules = RowRules(
        columns,
        examine,
        synthetic,
        split_by=config.group_columns,
        id=config.id,
        test_days=config.test_days,
    )
    return RowIntake(rules, stratified=True)


def _problem_with_labels(splits: Splits[Placed], intake: RowIntake, context: Context) -> str | None:
    known = {intake.labels[placed.row] for placed in splits.index if placed.split == "train"}
    spellings = defaultdict(list)
    for label in sorted(known):
        spellings[label.casefold()].append(label)
    for alike in spellings.values():
        if len(alike) > 1:
            context.warn(f"{' and '.join(map(repr, alike))} count as different classes")
    for placed in splits.index:
        # A class that first shows in the newest days is learnt once they are older.
        is_late = intake.accepted[placed.row].arrival in intake.tested
        if (label := intake.labels[placed.row]) not in known and not is_late:
            return (
                f"{intake.accepted[placed.row].id}: the label '{label}' is in no training record; "
                f"those have {', '.join(sorted(known)):.300}"
            )
    return f"every training record has the label '{min(known)}'" if len(known) == 1 else None
