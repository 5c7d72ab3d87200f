"""From a PDF's glyphs to text as it is typed: accents on their letters, and right to left in order.

Programs list such text in different ways, so the order is taken from where it stands on the page.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from ml.tables.boxes import enclose
from ml.tables.pages.characters import Character
from ml.tables.pages.words import PageWord

_ACCENTS = {"`": "\u0300", "^": "\u0302", "ˆ": "\u0302", "~": "\u0303", "ˇ": "\u030c"}
_ACCENTS |= {accent: unicodedata.normalize("NFKD", accent)[-1] for accent in "´˜¯˘˙¨˚˝¸˛"}
_DOTTED = str.maketrans("ıȷ", "ij")
_LEFTWARDS = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff]")
"""Hebrew, Arabic and their neighbours, less their digits."""
_LAM = "\u0644"
_OPENING, _CLOSING = str.maketrans(")]}", "([{"), str.maketrans("([{", ")]}")


def is_leftwards(text: str) -> bool:
    return not text.isascii() and _LEFTWARDS.search(text) is not None


def with_accents_on(characters: list[Character]) -> list[Character]:
    """TeX draws an accent as a glyph of its own, just before its letter or just after."""
    if _ACCENTS.keys().isdisjoint(map(attrgetter("text"), characters)):
        return characters
    joined = dict(enumerate(characters))
    for index, accent in enumerate(characters):
        if accent.text not in _ACCENTS:
            continue
        for place in (index + 1, index - 1):
            letter = joined.get(place)
            if letter and _sits_on(accent, letter):
                text = letter.text.translate(_DOTTED) + _ACCENTS[accent.text]
                joined[place] = letter._replace(
                    text=unicodedata.normalize("NFC", text),
                    box=enclose([letter.box, accent.ink]),
                    follows_space=characters[min(index, place)].follows_space,
                )
                del joined[index]
                break
    return list(joined.values())


def _sits_on(accent: Character, letter: Character) -> bool:
    size = letter.run.size
    is_above = abs(accent.baseline - letter.baseline) < size / 2
    offset = abs(accent.start + accent.end - letter.start - letter.end) / 2
    is_letter = letter.text.isalpha() and letter.text not in _ACCENTS
    return is_letter and is_above and offset < max(size / 5, (letter.end - letter.start) / 2)


def as_typed(word: list[Character]) -> list[Character]:
    if not is_leftwards("".join(each.text for each in word)):
        return word
    marks = [each for each in word if unicodedata.combining(each.text[0])]
    # The two letters of a ligature have one place, and lam comes first in it.
    from_right = sorted(
        (each for each in word if each not in marks),
        key=lambda each: (-each.start - each.end, each.text != _LAM),
    )
    typed = [from_right[place] for place in _order([each.text for each in from_right])]
    for mark in marks:  # a vowel follows the letter that it stands at
        offsets = [abs(each.start + each.end - mark.start - mark.end) for each in typed]
        typed.insert(offsets.index(min(offsets)) + 1 if typed else 0, mark)
    letters = [place for place, each in enumerate(typed) if each.text.isalnum()] or [0]
    # Some programs name a bracket by its shape, which is mirrored here.
    for place, each in enumerate(typed):
        if not letters[0] <= place <= letters[-1]:
            facing = _OPENING if place < letters[0] else _CLOSING
            typed[place] = each._replace(text=each.text.translate(facing))
    return typed


def in_typed_order(words: list[PageWord]) -> list[PageWord]:
    """Each phrase with such text goes from its right, unless both its ends run the other way."""
    if not any(is_leftwards(word.text) for word in words):
        return words
    ordered = []
    for phrase in _phrases(words):
        ways = [is_leftwards(word.text) for word in phrase if any(map(str.isalpha, word.text))]
        if not any(ways):
            ordered += phrase
        elif ways[0] or ways[-1]:
            texts = [word.text for word in phrase[::-1]]
            ordered += [phrase[::-1][place] for place in _order(texts, are_words=True)]
        else:
            for leftwards, own in groupby(phrase, lambda word: is_leftwards(word.text)):
                ordered += list(own)[:: -1 if leftwards else 1]
    return ordered


def _order(texts: Sequence[str], are_words: bool = False) -> list[int]:
    """For texts from the right: each stretch that runs rightwards is turned back."""
    kinds = "".join(
        "r"
        if is_leftwards(t)
        else "l"
        if any(map(str.isalpha, t))
        else "d"
        if t.isdecimal()
        else "."
        for t in texts
    )
    order = list(range(len(texts)))
    for found in re.finditer("[.d]*l[^r]*l|[.d]*l" if are_words else "[ld][^r]*[ld]", kinds):
        order[found.start() : found.end()] = reversed(order[found.start() : found.end()])
    return order


def _phrases(words: list[PageWord]) -> Iterator[list[PageWord]]:
    """Each from its left."""
    lines: list[list[PageWord]] = []
    for word in words:
        last = lines[-1][-1] if lines else word
        if lines and word.quarters == 0 and word.box[1] < last.box[3] and last.box[1] < word.box[3]:
            lines[-1].append(word)
        else:
            lines.append([word])
    for line in lines:
        phrase: list[PageWord] = []
        for word in sorted(line, key=lambda word: word.box[0]):
            if phrase and word.box[0] - phrase[-1].box[2] > max(word.height, phrase[-1].height):
                yield phrase
                phrase = []
            phrase.append(word)
        yield phrase
