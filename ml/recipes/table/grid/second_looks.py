"""Settles the numbers that the reader is unsure of. Each keeps its certainty, and so its doubt."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from ml.recipes.table.grid.cell_reader import CellReader, Reading
from ml.recipes.table.imaging.strips import Strip

_SURE = 0.9
_LONGEST = 40  # characters
_OTHER_SIZES = (0.9, 1.1)
_MARK = re.compile(r"(?<=\d)[.,]\d+")
_USUAL = 4  # times as often as the other mark, before as many digits
_ODDS = 20  # how much less likely the usual mark may look, and still win


def settle_numbers(
    reader: CellReader,
    readings: Mapping[int, Reading],
    strips_at: Callable[[float, Collection[int]], Mapping[int, Strip]],
) -> dict[int, Reading]:
    """`strips_at` cuts some cells as if their text had that multiple of its height."""
    unsure = {number: own for number, own in readings.items() if _is_an_unsure_number(own)}
    if not unsure:
        return {}
    for size in _OTHER_SIZES:
        strips = strips_at(size, unsure)
        numbers = [number for number in unsure if number in strips]
        others = reader.read([strips[number].pixels for number in numbers], at_a_glance=True)
        for number, other in zip(numbers, others, strict=True):
            unsure[number] = max(unsure[number], other, key=lambda own: own.certainty)
    texts = ("".join(own.tokens) for own in {**readings, **unsure}.values())
    marks = Counter(_kind(mark) for text in texts for mark in _MARK.findall(text))
    settled = {}
    for number, own in unsure.items():
        tokens, usual = own.tokens, _with_usual_marks(own.tokens, marks)
        if usual != tokens:
            as_read, as_usual = reader.chances_of(
                strips_at(1, [number])[number].pixels, [tokens, usual]
            )
            tokens = usual if _ODDS * as_usual > as_read else tokens
        settled[number] = replace(readings[number], tokens=tokens)
    return settled


def _is_an_unsure_number(reading: Reading) -> bool:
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
