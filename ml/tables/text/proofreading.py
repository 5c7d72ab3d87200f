"""Holds a PDF's words against its picture. Where they disagree, the picture wins.

A font that names a glyph wrongly does so each time. So a few words are read for each outline, and
what the reader keeps seeing there is what that outline is, in every word.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from PIL import Image
from rapidfuzz import fuzz

from ml.tables.amounts import MINUS, is_amount
from ml.tables.boxes import Box, grown
from ml.tables.cells import Cell
from ml.tables.grid.recogniser import ready_recogniser
from ml.tables.pages.words import Glyph, PageWord
from ml.tables.pixels.images import text_height
from ml.tables.tokens import UNREADABLE

_SAMPLE = 16  # words
_LOOKS, _MORE_LOOKS = 2, 6  # at each outline, and at one that is in doubt
SURE = 0.9
_DISPUTED = 0.5  # the certainty of a word on which one look and the PDF disagree
_UNMAPPED = 0.3  # the share of words with unknown characters at which a text layer is garbage
_LOOK_ALIKES = (
    *("1Iil|!jJt/\\[]()", "0OoDQ", "5Ss$", "8B&", "2Zz", "6Gb", "9gq", "4A", "7T", "xX×*"),
    *(f"{MINUS}—_~", ".,:;·'’‘`´\"”“°"),
)

Readings = Mapping[PageWord, Cell]
Votes = dict[object, Counter[str]]


def read_boxes(image: Image.Image, boxes: Sequence[Box]) -> list[Cell | None]:
    """Always with `ready`, whose reader knows what it cannot read."""
    return ready_recogniser().read_boxes(image, text_height(image), boxes) if boxes else []


def proofread(
    words: Sequence[PageWord], image: Image.Image, agreed: Counter[object] | None = None
) -> list[PageWord] | None:
    """None if they are garbage. A script that the reader lacks gives no evidence.

    The shapes that are borne out are counted in `agreed`, and need no look in a later table.
    """
    agreed = Counter() if agreed is None else agreed
    if not words or sum(UNREADABLE in word.text for word in words) > _UNMAPPED * len(words):
        return None
    upright = [word for word in words if word.quarters == 0]
    known = {shape for shape, count in agreed.items() if count >= _LOOKS}
    new = [word for word in upright if not known.issuperset(g.shape for g in word.glyphs)]
    long = [word for word in new if len(word.glyphs) >= 3]
    sample = long[:: len(long) // _SAMPLE + 1]
    lacking = [word for word in upright if any(g.text in ("", UNREADABLE) for g in word.glyphs)]
    readings = _look_at([*sample, *lacking, *_examples(new, _LOOKS, agreed)], image)
    if _is_garbage(words, {word: readings[word] for word in sample if word in readings}):
        return None
    if disputed := {key for key, own in _votes(readings).items() if set(own) != {""}}:
        others = [word for word in upright if word not in readings]
        readings |= _look_at(_examples(others, _MORE_LOOKS, Counter(), disputed), image)
    votes = _votes(readings)
    agreed.update({k: own[""] for k, own in votes.items() if isinstance(k, int) and len(own) == 1})
    return [_completed(word, readings.get(word)) or _corrected(word, votes) for word in words]


def are_sound(words: Sequence[PageWord], image: Image.Image) -> bool:
    """Whether the picture bears them out, as far as their font names their characters."""
    checked = proofread(words, image)
    pairs = zip(words, checked or (), strict=False)
    return bool(checked) and all(a.text == b.text or UNREADABLE in a.text for a, b in pairs)


def _look_at(words: Sequence[PageWord], image: Image.Image) -> dict[PageWord, Cell]:
    words = list(dict.fromkeys(words))
    seen = read_boxes(image, [grown(word.box, word.height / 6) for word in words])
    return {
        w: own for w, own in zip(words, seen, strict=True) if own and UNREADABLE not in own.text
    }


def is_sure(seen: Cell) -> bool:
    return (seen.confidence or 0) >= SURE


def _is_garbage(words: Sequence[PageWord], readings: Readings) -> bool:
    likenesses = [
        fuzz.ratio(word.text, seen.text)
        for word, seen in readings.items()
        if len(seen.text) >= 3 and is_sure(seen)
    ]
    if sum(word.is_hidden for word in words) > len(words) / 2:  # another program's OCR
        return sum(likeness < 100 for likeness in likenesses) > len(likenesses) / 5
    wrong = sum(likeness < 50 for likeness in likenesses)
    return wrong >= 2 and wrong > len(likenesses) / 3


def _key(glyph: Glyph) -> object:
    """Each digit of an OCR layer may be wrong by itself. Its letters are left as they are."""
    return glyph.shape or (glyph if glyph.text.isdecimal() else None)


def _examples(
    words: Sequence[PageWord],
    looks: int,
    had: Counter[object],
    only: Collection[object] | None = None,
) -> list[PageWord]:
    counts = had.copy()
    chosen = []
    for word in filter(_can_testify, words):
        keys = {key for key in map(_key, word.glyphs) if key and (only is None or key in only)}
        if any(counts[key] < looks for key in keys):
            counts.update(keys)
            chosen.append(word)
    return chosen


def _can_testify(word: PageWord) -> bool:
    """A lone letter may be a symbol font's tick."""
    is_plain = word.text.isascii() and all(len(glyph.text) == 1 for glyph in word.glyphs)
    return is_plain and (len(word.text) > 1 or word.text.isdecimal())


def _votes(readings: Readings) -> Votes:
    """For each outline, how often the reader saw which other character. Agreement is empty."""
    votes: Votes = defaultdict(Counter)
    for word, seen in readings.items():
        letters = seen.text.replace(" ", "")
        if is_sure(seen) and _can_testify(word) and len(letters) == len(word.glyphs):
            for glyph, letter in zip(word.glyphs, letters, strict=True):
                if key := _key(glyph):
                    votes[key]["" if _look_alike(glyph.text, letter) else letter] += 1
    return dict(votes)


def _look_alike(one: str, other: str) -> bool:
    return one.lower() == other.lower() or any(one in own and other in own for own in _LOOK_ALIKES)


def _corrected(word: PageWord, votes: Votes) -> PageWord:
    glyphs, certainty = list(word.glyphs), word.certainty
    for place, glyph in enumerate(glyphs):
        if not (own := votes.get(_key(glyph))):
            continue
        [(letter, count)] = own.most_common(1)
        # One look overrules only what changes a value, and leaves the cell doubtful.
        is_a_value = glyph.text.isdecimal() and (letter.isdecimal() or letter in MINUS)
        if letter and count > 2 * own.total() / 3 and (count > 1 or is_a_value):
            glyphs[place] = glyph._replace(text=letter)
            certainty = certainty if count > 1 else _DISPUTED
    is_same = tuple(glyphs) == word.glyphs
    return word if is_same else replace(word, glyphs=tuple(glyphs), certainty=certainty)


def _completed(word: PageWord, seen: Cell | None) -> PageWord | None:
    """As the picture has it, where the word's font lacks a name or its number lacks some ink."""
    if not (seen and seen.text):
        return None
    if UNREADABLE in word.text:
        return word.reading(seen.text, seen.confidence or 0)
    if word.is_hidden and is_amount(word.text) and not is_sure(seen) and seen.text != word.text:
        return replace(word, certainty=_DISPUTED)
    if not (is_sure(seen) and is_amount(seen.text)) or len(seen.text) == len(word.text):
        return None
    if word.is_hidden:  # its box is another program's, and may cut the number short
        return word.reading(max(seen.text, word.text, key=len), _DISPUTED)
    is_longer = len(seen.text) > len(word.text) and not all(glyph.text for glyph in word.glyphs)
    return word.reading(seen.text, seen.confidence or 0) if is_longer else None
