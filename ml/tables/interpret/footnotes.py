"""A cell's text apart from its footnote marks. What else is raised is an exponent, or a name."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ml.tables.amounts import MINUS, is_amount
from ml.tables.cells import Cell
from ml.tables.tokens import style_runs

RAISED = dict(
    zip(
        "0123456789+-()abcdefghijklmnoprstuvwxyz",
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ",
        strict=True,
    )
)
_LEVELLED = str.maketrans({raised: level for level, raised in RAISED.items()})
_RAISED_RUN = re.compile(f"([{''.join(RAISED.values())}]+)")
_MARK = r"\d{1,2}|[a-zA-Z]|[ivx]{2,4}|\*+|[†‡§¶#]+"
_MARKS = re.compile(rf"(?:[(\[]?(?:{_MARK})(?![\da-zA-Z])[)\]]?[, ]*)+")
_AT_THE_END = re.compile(r"(?<=[^\s*†‡]) ?(\*{1,4}|[†‡]{1,3}|\[\w\]|\((?:[a-zA-Z]|\d\d?)\))$")
_BASE = re.compile(r"[\d.,] ?[×x·⋅∙*] ?10$")
_EXPONENT = re.compile(rf"[{MINUS}+]? ?\d\d?")
_SQUARED = re.compile(r"(?<![^\W\d])([kcdmµ]?m|ft|in|mi|yd|s|[Rrχ])$")
_OPENS_A_NOTE = re.compile(rf"[(\[]?({_MARK})(?!\w)")


class Bare(NamedTuple):
    text: str
    """An exponent follows a ^, and a subscript a _."""
    marks: tuple[str, ...] = ()


def marks_of_notes(notes: Collection[str]) -> set[str]:
    return {found[1] for note in notes if (found := _OPENS_A_NOTE.match(note))}


def without_marks(cell: Cell, explained: Collection[str] = ()) -> Bare:
    """`12 (1)` has a mark only if that is `explained` by a note: else it may be a share."""
    text, marks = "", []
    for run, place in _runs(cell):
        if place == "sub":
            text += f"_{run}"
        elif place != "sup" or not run.strip():
            text += run
        elif _is_exponent(text.rstrip(), run.strip(), explained):
            text = f"{text.rstrip()}^{run.strip()}"
        elif len(run) < 20 and _MARKS.fullmatch(run.strip()) and cell.text.strip() != run.strip():
            marks += re.findall(_MARK, run)
        else:
            text += f"^{run}" if re.search(r"\d", run) else run
    text = text.strip()
    last: list[str] = []
    while text[-1:] in "*†‡])" and (found := _AT_THE_END.search(text, max(0, len(text) - 6))):
        mark, rest = found[1].strip("()[]"), text[: found.start()]
        is_sure = found[1][0] != "(" or mark in explained or (mark.islower() and is_amount(rest))
        if not is_sure or not any(map(str.isalnum, rest)):
            break
        text, last = rest, [mark, *last]
    return Bare(text, (*marks, *last))


def _runs(cell: Cell) -> list[tuple[str, str]]:
    if cell.marks:
        return [
            (run, next((style for style in styles if style in ("sup", "sub")), ""))
            for run, styles in style_runs(cell.text, cell.marks)
        ]
    pieces = [cell.text] if cell.text.isascii() else _RAISED_RUN.split(cell.text)
    return [
        (piece.translate(_LEVELLED), "sup") if number % 2 else (piece, "")
        for number, piece in enumerate(pieces)
    ]


def _is_exponent(before: str, raised: str, explained: Collection[str]) -> bool:
    """A lone `10²` could be either, and `$12⁹⁹` has cents. Neither is taken for a mark."""
    if not _EXPONENT.fullmatch(raised):
        return False
    is_area = raised in ("2", "3") and _SQUARED.search(before[-4:])
    has_cents = len(raised) == 2 and re.fullmatch(r"[$€£] ?[\d,]+[.,]?", before)
    return bool(
        (before == "10" and raised not in explained)
        or _BASE.search(before[-8:])
        or is_area
        or has_cents
    )
