"""Puts the characters that a PDF's page shows together into words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise

from ml.tables.pages.characters import Character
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
    words = list(_grouped(characters, range(len(characters))))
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
    characters = with_accents_on(listed)
    groups = _grouped(characters, range(len(characters)))
    words = (_as_word(as_typed([characters[index] for index in group])) for group in groups)
    return in_typed_order([part for word in words for part in _without_leaders(word)])


def _grouped(characters: Sequence[Character], chosen: Iterable[int]) -> Iterator[list[int]]:
    group: list[int] = []
    for index in chosen:
        if group and not _goes_on(characters[group[-1]], characters[index]):
            yield group
            group = []
        group.append(index)
    if group:
        yield group


def _goes_on(last: Character, new: Character) -> bool:
    if last.run.quarters != new.run.quarters:
        return False
    # A Type 3 font may state any size, so the glyphs' own widths count too.
    size = max(last.run.size, new.run.size, last.end - last.start, new.end - new.start)
    gap = max(new.start - last.end, last.start - new.end)
    if abs(new.baseline - last.baseline) > _SAME_LINE * size or gap > _GAP * size:
        return False
    if is_leftwards(last.text + new.text):  # a space may be listed on the wrong side of a sign
        return gap < _SPACE * size and not (new.follows_space and (last.text + new.text).isalpha())
    # PDFium makes up a space before many a superscript.
    return not new.follows_space or (_is_raised(new, last) and gap < _GAP * size / 2)


def _is_raised(character: Character, level: Character) -> bool:
    is_higher = level.baseline - character.baseline > _RAISED * level.run.size
    return is_higher and character.run.size < _SMALLER * level.run.size


def _as_word(group: list[Character]) -> PageWord:
    level = max(group, key=lambda character: character.run.size)
    glyphs: list[Glyph] = []
    for character in group:
        text = character.text
        if "\udc00" <= text <= "\udfff" and glyphs:  # the second half of a rare character
            text = glyphs.pop().text + text
        elif _is_raised(character, level):
            text = f"{RAISE}{text}{LOWER}"
        glyphs.append(Glyph(text, character.box, character.run.address, character.shape))
    whole = (Glyph(_paired(text), box, run, shape) for text, box, run, shape in glyphs)
    run = level.run
    return PageWord(tuple(whole), run.quarters, size=run.size, is_bold=run.is_bold)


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
