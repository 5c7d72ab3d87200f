"""Settles whether an unsure mark in a number is a point or a comma, by the rest of its table."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ml.tables.grid.reader import CellReader, Reading
from ml.tables.pixels.strips import Strip

_SURE = 0.9
_LONGEST = 40  # characters
_MARK = re.compile(r"(?<=\d)[.,]\d+")
_USUAL = 4  # times as often as the other mark, before as many digits
_ODDS = 20  # how much less likely the usual mark may look, and still win


def settle_marks(
    reader: CellReader, readings: Mapping[int, Reading], strips: Mapping[int, Strip]
) -> dict[int, Reading]:
    """The readings that change. Each keeps its low certainty, so its cell stays doubtful."""
    texts = ("".join(own.tokens) for own in readings.values())
    marks = Counter(_kind(mark) for text in texts for mark in _MARK.findall(text))
    settled = {}
    for number, own in readings.items():
        if not is_an_unsure_number(own):
            continue
        if (usual := _with_usual_marks(own.tokens, marks)) != own.tokens:
            as_read, as_usual = reader.chances_of(strips[number].pixels, [own.tokens, usual])
            if _ODDS * as_usual > as_read:
                settled[number] = replace(own, tokens=usual)
    return settled


def is_an_unsure_number(reading: Reading) -> bool:
    has_digits = any(map(str.isdecimal, reading.tokens))
    return reading.certainty < _SURE and has_digits and len(reading.tokens) < _LONGEST


def _kind(mark: str) -> tuple[str, bool]:
    """A point or a comma, and whether three digits follow it."""
    return mark[0], len(mark) == 4


def _with_usual_marks(tokens: list[str], marks: Counter[tuple[str, bool]]) -> list[str]:
    """In small print, a point and a comma differ by one pixel."""
    tokens = list(tokens)
    for found in _MARK.finditer("".join(token[0] for token in tokens)):
        mark, is_before_three = kind = _kind(found[0])
        other = "," if mark == "." else "."
        if marks[other, is_before_three] >= _USUAL * marks[kind]:
            tokens[found.start()] = other
    return tokens
