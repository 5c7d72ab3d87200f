"""The records that a source gave: those accepted, those set aside, and what had to be assumed."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from ml.datasets.splits import Kind, Splits, Submission, assign_splits, stratify
from ml.engine import Context, InputError
from ml.reading.parsing import printable

_SOUND = {
    "splits_filled": "no split is empty",
    "splits_disjoint": "no sample is in two splits",
    "labels_agree": "no sample has two labels of one date",
}


@dataclass
class Intake(Generic[Kind]):
    noun: str
    """What messages call the samples."""
    merge: bool = True
    """Equal inputs are one sample, with its newest label."""
    stratified: bool = False
    accepted: list[Submission[Kind]] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    _notes: Counter[str] = field(default_factory=Counter)
    _first_noted: dict[str, str] = field(default_factory=dict)

    def reject(self, file: str, line: int | None, error: Exception) -> None:
        reason = printable(str(error))
        self.rejected.append({"file": printable(file), "line": line, "reason": reason})

    def note(self, note: str, file: str) -> None:
        self._notes[note] += 1
        self._first_noted.setdefault(note, printable(file))

    def settle(self, allowed: float, context: Context) -> Splits[Kind]:
        """For a step: the splits. It stops if more than the `allowed` share was set aside."""
        if problem := self._judge(allowed, context):
            raise InputError(f"{problem}; `trainwright check` lists them all:{self.examples(10)}")
        self.report(context)
        splits = self._split(fill=True)
        _check_splits(splits, context)
        return splits

    def review(self, allowed: float, context: Context) -> Splits[Kind]:
        """For `trainwright check`: the splits, with a warning for each problem."""
        self._warn_of_notes(context)
        self._judge(allowed, context)
        splits = self._split(fill=False)
        for problem in splits.problems().values():
            context.warn(problem)
        return splits

    def report(self, context: Context) -> None:
        self._warn_of_notes(context)
        if self.rejected:
            file = context.output / "rejected.json"
            file.write_text(json.dumps(self.rejected, indent=1), "utf-8")
            context.attach(file)
            context.warn(f"{len(self.rejected):,} records were set aside:{self.examples()}")

    def examples(self, count: int = 5) -> str:
        lines = []
        for item in self.rejected[:count]:
            line = f", line {item['line']}" if item["line"] else ""
            lines.append(f"\n  {item['file']}{line}: {item['reason']}")
        more = len(self.rejected) - count
        return "".join(lines) + (f"\n  and {more:,} more" if more > 0 else "")

    def _split(self, fill: bool) -> Splits[Kind]:
        splits = assign_splits(self.accepted, self.noun, fill, self.merge)
        if self.stratified:
            stratify(splits, self.accepted)
        return splits

    def _judge(self, allowed: float, context: Context) -> str | None:
        """Reports the check `rejected_share`, and returns the problem if it fails."""
        # Among the user's own records: synthetic ones would only water it down.
        real = sum(not submission.synthetic for submission in self.accepted)
        share = len(self.rejected) / max(1, real + len(self.rejected))
        verdict = (
            f"{share:.1%} of the records were set aside, and {allowed:.1%} may be (max_rejected)"
        )
        context.check("rejected_share", share <= allowed, verdict)
        return verdict if share > allowed else None

    def _warn_of_notes(self, context: Context) -> None:
        for note, count in self._notes.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            context.warn(f"{self._first_noted[note]}{others}: {note}")


def _check_splits(splits: Splits[Kind], context: Context) -> None:
    if len(splits.index) < 3:
        count = len(splits.index)
        problem = f"training needs at least 3 different {splits.noun}, and there are {count}"
        context.check("splits_filled", False, problem)
        raise InputError(problem)
    problems = splits.problems()
    for name, fine in _SOUND.items():
        context.check(name, name not in problems, problems.get(name, fine))
    for problem in problems.values():
        context.warn(problem)


def dataset_metrics(splits: Splits[Kind], intake: Intake[Kind]) -> dict[str, float]:
    """The metrics of a `dataset` step."""
    counts = Counter(placed.split for placed in splits.index)
    return {
        "rows": len(splits.index),
        **{f"{split}_rows": counts[split] for split in ("train", "val", "test")},
        "rejected": len(intake.rejected),
        "replaced": splits.replaced,
    }


def findings(splits: Splits[Kind], intake: Intake[Kind], **more: Any) -> dict[str, Any]:
    """The result of `trainwright check`."""
    counts = Counter(placed.split for placed in splits.index)
    statistics = {split: counts[split] for split in ("train", "val", "test")}
    statistics |= {"duplicates": splits.replaced, "in_two_splits": len(splits.shared), **more}
    return {"accepted": len(intake.accepted), "rejected": intake.rejected, "statistics": statistics}


def refuse_export(export: Path | None) -> None:
    if export:
        raise InputError("this recipe has nothing to --export")
