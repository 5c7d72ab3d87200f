"""The records that a source gave: those accepted, those set aside, and what had to be assumed."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from ml.datasets.splits import (
    FindCopies,
    Kind,
    Splits,
    Submission,
    assign_splits,
    leave_out_copies,
    stratify,
)
from ml.engine import Context, InputError
from ml.reading.parsing import printable

_FEWEST_FOR_A_DAY = 10  # records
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
    find_copies: FindCopies[Kind] | None = None
    accepted: list[Submission[Kind]] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    by_date: Counter[str] = field(default_factory=Counter)
    """The accepted records of each date, where the rejected ones are given theirs."""
    _rejected_by_date: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    _notes: Counter[str] = field(default_factory=Counter)
    _first_noted: dict[str, str] = field(default_factory=dict)

    def count(self, real: bool = False) -> int:
        return sum(not (real and submission.synthetic) for submission in self.accepted)

    def reject(self, file: str, line: int | None, error: Exception, date: str = "") -> None:
        reason = printable(str(error))
        self.rejected.append({"file": printable(file), "line": line, "reason": reason})
        if date:
            self._rejected_by_date.setdefault(date, []).append(self.rejected[-1])

    def note(self, note: str, file: str, count: int = 1) -> None:
        self._notes[note] += count
        self._first_noted.setdefault(note, printable(file))

    def settle(self, allowed: float, context: Context) -> Splits[Kind]:
        """For a step: the splits. It stops if more than the `allowed` share was set aside."""
        if problem := self._judge(allowed, context):
            raise InputError(f"{problem}; `trainwright check` lists them all:{self.examples(10)}")
        self.report(context)
        splits = self.split(fill=True)
        attach_copies(splits.copies or [], context)
        _check_splits(splits, context)
        return splits

    def review(self, allowed: float, context: Context) -> Splits[Kind]:
        """For `trainwright check`: the splits, with a warning for each problem."""
        self._warn_of_notes(context)
        self._judge(allowed, context)
        splits = self.split(fill=False)
        for problem in splits.problems().values():
            context.warn(problem)
        return splits

    def report(self, context: Context) -> None:
        self._warn_of_notes(context)
        if self.rejected:
            _attach("rejected.json", self.rejected, context)
            context.warn(f"{len(self.rejected):,} records were set aside:{self.examples()}")

    def examples(self, count: int = 5) -> str:
        lines = []
        for item in self.rejected[:count]:
            line = f", line {item['line']}" if item["line"] else ""
            lines.append(f"\n  {item['file']}{line}: {item['reason']}")
        more = len(self.rejected) - count
        return "".join(lines) + (f"\n  and {more:,} more" if more > 0 else "")

    def split(self, fill: bool) -> Splits[Kind]:
        return self.split_among(self.accepted, fill)

    def split_among(self, submissions: list[Submission[Kind]], fill: bool) -> Splits[Kind]:
        splits = assign_splits(submissions, self.noun, fill, self.merge)
        if self.stratified:
            stratify(splits, submissions)
        if self.find_copies:
            leave_out_copies(splits, self.accepted, self.find_copies, fill)
        return splits

    def require_days(self, splits: Splits[Kind], tested: set[str]) -> None:
        """`tested` has the dates of `test_days`, if that is set."""
        earlier = sum(count for day, count in self.by_date.items() if day not in tested)
        counts = splits.counts()
        if tested and min(earlier, counts["train"] + counts["val"]) < 2:
            raise InputError(
                f"`test_days` leaves nothing to train on before {min(tested)}. Lower it, widen "
                "the `window`, or wait for more days"
            )

    def _judge(self, allowed: float, context: Context) -> str | None:
        """Reports the check `rejected_share`, and returns the problem if it fails."""
        # Among the user's own records: synthetic ones would only water it down.
        share = len(self.rejected) / max(1, self.count(real=True) + len(self.rejected))
        verdict = (
            f"{share:.1%} of the records were set aside, and {allowed:.1%} may be (max_rejected)"
        )
        is_sound = share <= allowed
        # One day among ninety is a small share of all, even where a changed column spoils it.
        for day, own in sorted(self._rejected_by_date.items()) if is_sound else ():
            total = len(own) + self.by_date[day]
            if len(own) >= _FEWEST_FOR_A_DAY and len(own) > max(allowed, 0.5) * total:
                is_sound = False
                verdict = (
                    f"{len(own):,} of the {total:,} records of {day} were set aside, such as "
                    f"{own[0]['file']}, line {own[0]['line']}: {own[0]['reason']}. Mend them, or "
                    "`exclude` the date"
                )
        context.check("rejected_share", is_sound, verdict)
        return None if is_sound else verdict

    def _warn_of_notes(self, context: Context) -> None:
        for note, count in self._notes.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            context.warn(f"{self._first_noted[note]}{others}: {note}")


def _attach(name: str, items: list[dict[str, Any]], context: Context) -> None:
    (context.output / name).write_text(json.dumps(items, indent=1), "utf-8")
    context.attach(context.output / name)


def attach_copies(copies: list[tuple[str, str]], context: Context) -> None:
    if copies:
        _attach("copies.json", _listed(copies), context)


def _listed(copies: list[tuple[str, str]]) -> list[dict[str, Any]]:
    return [{"copy": copy, "of": original} for copy, original in copies]


def _check_splits(splits: Splits[Kind], context: Context) -> None:
    count = splits.unit_count()
    if count < 3:
        noun = splits.noun if count == sum(splits.counts().values()) else "values of `split_by`"
        problem = f"training needs at least 3 different {noun}, and there are {count}"
        if splits.copies:
            problem += f". {splits.problems()['splits_disjoint']}"
        context.check("splits_filled", False, problem)
        raise InputError(problem)
    problems = splits.problems()
    for name, fine in _SOUND.items():
        context.check(name, name not in problems, problems.get(name, fine))
    for problem in problems.values():
        context.warn(problem)


def dataset_metrics(splits: Splits[Kind], intake: Intake[Kind]) -> dict[str, float]:
    """The metrics of a `dataset` step."""
    return {
        "rows": sum(splits.counts().values()),
        **{f"{split}_rows": count for split, count in splits.counts().items()},
        "rejected": len(intake.rejected),
        "replaced": splits.replaced,
        **({} if splits.copies is None else {"copies": len(splits.copies)}),
    }


def findings(splits: Splits[Kind], intake: Intake[Kind], **more: Any) -> dict[str, Any]:
    """The result of `trainwright check`."""
    statistics = splits.counts()
    statistics |= {"duplicates": splits.replaced, "in_two_splits": len(splits.shared), **more}
    found = {"accepted": intake.count(), "rejected": intake.rejected}
    if splits.copies is not None:
        statistics["copies"] = len(splits.copies)
    listed = {"copies": _listed(splits.copies)} if splits.copies else {}
    return {**found, "statistics": statistics, **listed}


def refuse_export(export: Path | None) -> None:
    if export:
        raise InputError("this recipe has nothing to --export")
