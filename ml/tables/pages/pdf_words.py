"""Puts the characters that a PDF's page shows together into words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from ml.tables.pages.characters import Character, rows_of
from ml.tables.pages.visibility import Sight
from ml.tables.pages.words import LOWER, RAISE, Glyph, PageWord
from ml.tables.pages.writing_order import as_typed, in_typed_order, is_leftwards, with_accents_on

# All are shares of the font's size.
_GAP = 0.5
_SAME_LINE = 0.6
_RAISED, _SMALLER = 0.2, 0.85
_SPACE, _APART = 0.25, 0.35
_LEADER = re.compile(r"[.·…_]{4,}|…{2,}")


def shown_words(characters: Sequence[Character], sight: Sight) -> list[PageWord]:
    return _words(_with_corrections_in_place(list(characters), sight))


def hidden_words(characters: Sequence[Character], sight: Sight) -> list[PageWord]:
    """Those that may say what a picture shows."""
    unseen = [index for index, shows in enumerate(sight.shows.tolist()) if not shows]
    kept: list[Character] = []
    for word in _grouped(characters, unseen):
        if sight.lies_on_ink[word].mean() > 0.5:
            first, *others = (characters[index]._replace(shape=0) for index in word)
            kept += [first._replace(follows_space=True), *others]
    return [replace(word, is_hidden=True) for word in _words(kept)]


def _with_corrections_in_place(characters: list[Character], sight: Sight) -> list[Character]:
    """What is drawn over a part of a word is listed long after it, and yet belongs in it."""
    is_kept = (sight.shows & ~sight.is_twin).tolist()
    if not sight.covers:
        return list(compress(characters, is_kept))
    words = _grouped(characters, range(len(characters)))
    owners = {index: number for number, word in enumerate(words) for index in word}
    words = [[index for index in word if is_kept[index]] for word in words]
    corrections = defaultdict(set)
    for shown, covered in sight.covers:
        corrections[owners[covered]].add(owners[shown])
    for number, others in corrections.items():
        if words[number]:
            own = {index for each in {number, *others} for index in words[each]}
            for other in others:
                words[other] = []
            words[number] = sorted(own, key=lambda index: characters[index].start)
            for left, right in pairwise(words[number]):
                last, new = characters[left], characters[right]
                is_apart = new.start - last.end > _APART * last.run.size
                characters[right] = new._replace(follows_space=is_apart)
    return [characters[index] for word in words for index in word]


def _words(listed: list[Character]) -> list[PageWord]:
    if not (characters := with_accents_on(listed)):
        return []
    firsts = np.flatnonzero(~_goes_on(characters)).tolist()
    stretches = list(map(slice, firsts, [*firsts[1:], len(characters)]))
    texts, boxes, _, _, _, _, runs, _, shapes, _ = zip(*characters, strict=True)
    addresses = map(attrgetter("address"), runs)
    glyphs = tuple(rows_of(Glyph, texts, boxes, addresses, shapes))
    words = []
    for own in stretches:
        text = "".join(texts[own])
        sizes = {run.size for run in runs[own]}
        if len(sizes) == 1 and text.isascii() and not _LEADER.search(text):  # as nearly all are
            words.append(_on_its_line(glyphs[own], characters[own.start], characters[own.start]))
        else:
            words += _without_leaders(_as_word(as_typed(characters[own])))
    return in_typed_order(words)


def _grouped(characters: Sequence[Character], chosen: Sequence[int]) -> list[list[int]]:
    if not chosen:
        return []
    firsts = np.flatnonzero(~_goes_on([characters[index] for index in chosen])).tolist()
    return [list(chosen[start:stop]) for start, stop in pairwise([*firsts, len(chosen)])]


def _goes_on(characters: Sequence[Character]) -> np.ndarray:
    """For each, whether it is in one word with the one before."""
    texts, _, _, *places, runs, spaces, _, _ = zip(*characters, strict=True)
    starts, ends, baselines = np.array(places)
    sizes, quarters = (np.array(list(map(attrgetter(n), runs))) for n in ("size", "quarters"))
    # A Type 3 font may state any size, so the glyphs' own widths count too.
    size = np.maximum(sizes, ends - starts)
    size = np.maximum(size[:-1], size[1:])
    gap = np.maximum(starts[1:] - ends[:-1], starts[:-1] - ends[1:]) / size.clip(1e-9)
    rise = baselines[:-1] - baselines[1:]
    is_near = (quarters[:-1] == quarters[1:]) & (np.abs(rise) <= _SAME_LINE * size) & (gap <= _GAP)
    # PDFium makes up a space before many a superscript.
    goes_on = ~np.array(spaces[1:], bool) | (
        _is_raised(rise, sizes[1:], sizes[:-1]) & (gap < _GAP / 2)
    )
    if is_leftwards("".join(texts)):  # a space may be listed on the wrong side of a sign
        for place, pair in enumerate(map("".join, pairwise(texts))):
            if is_leftwards(pair):
                goes_on[place] = gap[place] < _SPACE and not (spaces[place + 1] and pair.isalpha())
    return np.r_[False, is_near & goes_on]


def _is_raised(rise: Any, size: Any, level_size: Any) -> Any:
    return (rise > _RAISED * level_size) & (size < _SMALLER * level_size)


def _as_word(group: list[Character]) -> PageWord:
    level = max(group, key=lambda character: character.run.size)
    glyphs: list[Glyph] = []
    for character in group:
        text = character.text
        if "\udc00" <= text <= "\udfff" and glyphs:  # the second half of a rare character
            text = glyphs.pop().text + text
        elif _is_raised(level.baseline - character.baseline, character.run.size, level.run.size):
            text = f"{RAISE}{text}{LOWER}"
        glyphs.append(Glyph(text, character.box, character.run.address, character.shape))
    whole = (Glyph(_paired(text), box, run, shape) for text, box, run, shape in glyphs)
    return _on_its_line(tuple(whole), group[0], level)


def _on_its_line(glyphs: tuple[Glyph, ...], first: Character, level: Character) -> PageWord:
    run = level.run
    return PageWord(
        glyphs,
        run.quarters,
        size=run.size,
        is_bold=run.is_bold,
        baseline=level.baseline,
        is_apart=first.is_apart,
    )


def _paired(text: str) -> str:
    """Joins the two halves of each surrogate pair, and replaces a half that stands alone."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _without_leaders(word: PageWord) -> Iterator[PageWord]:
    """What stands before and after a row of dots."""
    letters = "".join(glyph.text[0] for glyph in word.glyphs)
    start = 0
    for first, after in (*(m.span() for m in _LEADER.finditer(letters)), (len(letters), 0)):
        if first > start:
            yield replace(word, glyphs=word.glyphs[start:first])
        start = after
