"""Serves `trainwright score`: TEDS between two sets of HTML tables, ragged ones too."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from html import unescape
from pathlib import Path
from statistics import fmean
from typing import Any

from ml.engine import InputError
from ml.reading.inputs import IMAGE_SUFFIXES
from ml.reading.parsing import BadRecord, Notes, composed, decode_text, parse_json
from ml.recipes.table.metrics.teds import (
    NO_SCORES,
    TableTree,
    TooLargeToScore,
    parse_tree,
    similarity,
)

_LARGEST_FILE = 2_000_000_000


def score_files(predicted: Path, true: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    """Every true table counts; one without a prediction scores 0, as does one that `failed`."""
    guesses, truths = _read_side(predicted, warn), _read_side(true, warn)
    partners = _pair_names(list(truths), list(guesses))
    if not partners:
        raise InputError(
            f"no name in {predicted} (such as '{min(guesses)}') is in {true} "
            f"(such as '{min(truths)}')"
        )
    tables, blank, failed = {}, [], {}
    for name, html in truths.items():
        truth = _tree(html, true, name)
        if truth is None:
            raise InputError(f"{true}: {name} has no <table>")
        guess = _tree(guesses[partners[name]], predicted, name) if name in partners else None
        if guess is None:
            blank.append(name)
        try:
            tables[name] = similarity(guess, truth)
        except TooLargeToScore as error:
            tables[name] = NO_SCORES
            failed[name] = str(error)
            warn(f"{name} is not scored, and counts as 0: {error}")
    if spaced := [n for n, p in partners.items() if _has_nbsp(truths[n]) != _has_nbsp(guesses[p])]:
        warn(
            f"{len(spaced):,} tables have no-break spaces on one side only, such as {min(spaced)}; "
            "TEDS counts them as other characters than spaces"
        )
    if blank:
        warn(f"{len(blank):,} tables have no predicted table and score 0, such as {blank[0]}")
    if extra := sorted(set(guesses) - set(partners.values())):
        warn(f"{len(extra):,} predictions have no true table and are left out, such as {extra[0]}")
    means = {m: fmean(table[m] for table in tables.values()) for m in ("teds", "s_teds")}
    return {**means, "tables": tables} | ({"failed": failed} if failed else {})


def _has_nbsp(table: str) -> bool:
    return "\xa0" in unescape(table)


def _pair_names(true: list[str], predicted: list[str]) -> dict[str, str]:
    """Equal names, and then names that are equal but for an image's extension."""

    def stem(name: str) -> str:
        return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name

    pairs = {name: name for name in set(true) & set(predicted)}
    rest = [[name for name in side if name not in pairs] for side in (true, predicted)]
    counts = Counter(stem(name) for side in rest for name in side)
    by_stem = {stem(name): name for name in rest[1]}
    return pairs | {
        n: by_stem[stem(n)] for n in rest[0] if stem(n) in by_stem and counts[stem(n)] == 2
    }


def _text(file: Path, noted: dict[str, list[Path]]) -> str:
    notes = Notes()
    if file.stat().st_size > _LARGEST_FILE:
        raise BadRecord(f"it is larger than the limit of {_LARGEST_FILE:,} bytes")
    text = decode_text(file.read_bytes(), notes)
    for note in notes:
        noted[note].append(file)
    return text


def _read_side(path: Path, warn: Callable[[str], None]) -> dict[str, str]:
    tables: Any = {}
    noted: dict[str, list[Path]] = defaultdict(list)
    file = path
    try:
        if not path.is_dir():
            tables = parse_json(_text(path, noted))
        for file in sorted(path.rglob("*")):
            is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.suffix.lower() in (".html", ".htm") and not is_hidden:
                name = file.relative_to(path).with_suffix("").as_posix()
                if name in tables:
                    raise InputError(f"{path} has the name '{name}' twice")
                tables[name] = _text(file, noted)
    except BadRecord as fault:
        raise InputError(fault.at(file)) from None
    for note, (first, *others) in noted.items():
        more = f" and {len(others):,} more" if others else ""
        warn(f"{first}{more}: {note}")
    if not isinstance(tables, dict) or not tables:
        raise InputError(
            f"{path} has no tables: give a folder of HTML files, or JSON as {{name: html}}"
        )
    tables = {k: v.get("html") if isinstance(v, dict) else v for k, v in tables.items()}
    if wrong := [name for name, html in tables.items() if not isinstance(html, str)]:
        raise InputError(f'{path}: {wrong[0]} should be HTML, or an object with an "html" key')
    joined = {composed(name): composed(html) for name, html in tables.items()}
    if len(joined) < len(tables):
        raise InputError(f"{path} has two names that differ only in how an accent is stored")
    return joined


def _tree(html: str, side: Path, name: str) -> TableTree | None:
    try:
        return parse_tree(html)
    except ValueError as error:
        raise InputError(f"{side}: {name}: {error}") from None
