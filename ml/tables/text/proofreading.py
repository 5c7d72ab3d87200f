"""Holds a PDF's words against its picture. Where they disagree, the picture wins.

A font that names a glyph wrongly does so each time. So a few words are read for each outline, and
what the reader keeps seeing there is what that outline is, in every word.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image
from rapidfuzz import fuzz

from ml.tables.amounts import MINUS, is_amount
from ml.tables.boxes import Box, grown
from ml.tables.cells import Cell
from ml.tables.grid.recogniser import ready_recogniser
from ml.tables.pages.words import UNMAPPED, Glyph, PageWord, are_ocr
from ml.tables.pixels.images import text_height
from ml.tables.tokens import UNREADABLE

_SAMPLE = 16  # words
_BORNE_OUT = 0.8  # of the words, or more are read to see if they are garbage
_MORE_LOOKS = 7  # at an outline that is in doubt
_AROUND = 17, 6  # pixels beside a word and above it, which tell its fill and rules from its ink
_TALL = 0.85  # the quantile of glyphs' heights that is a capital's
SURE = 0.9
_DISPUTED = 0.5  # the certainty of a word on which one look and the PDF disagree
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
    if not words or sum(UNREADABLE in word.text for word in words) > UNMAPPED * len(words):
        return None
    upright = [word for word in words if word.quarters == 0]
    new = [word for word in upright if not all(agreed[glyph.shape] for glyph in word.glyphs)]
    lacking = [word for word in upright if any(g.text in ("", UNREADABLE) for g in word.glyphs)]
    heights = [
        g.box[3] - g.box[1] for word in upright[:: len(upright) // 50 + 1] for g in word.glyphs
    ]
    look_at = partial(_look_at, image, max(np.quantile(heights or [0], _TALL), 4))
    examples = _examples(_most_telling(new), 1, agreed)
    # Nearly always a glance bears them all out.
    readings = look_at(examples, quickly=True)
    readings = {w: replace(r, confidence=1) for w, r in readings.items() if _bears_out(r, w)}
    long = [word for word in new if len(word.glyphs) >= 3]
    is_plain = sum(map(_can_testify, long)) >= _BORNE_OUT * len(long)
    is_trusted = is_plain and len(readings) >= _BORNE_OUT * len(examples) and not are_ocr(words)
    sample = [] if is_trusted else long[:: len(long) // _SAMPLE + 1]
    rest = dict.fromkeys([*sample, *examples, *lacking])
    readings |= look_at([word for word in rest if word not in readings])
    if _is_garbage(words, {word: readings[word] for word in sample if word in readings}):
        return None
    if disputed := {key for key, own in _votes(readings).items() if set(own) != {""}}:
        others = [word for word in upright if word not in readings]
        readings |= look_at(_examples(others, _MORE_LOOKS, Counter(), disputed))
    votes = _votes(readings)
    agreed.update({k: own[""] for k, own in votes.items() if isinstance(k, int) and len(own) == 1})
    votes = {key: own for key, own in votes.items() if set(own) != {""}}
    if not (votes or lacking or are_ocr(words)):
        return list(words)
    return [_completed(word, readings.get(word)) or _corrected(word, votes) for word in words]


def are_sound(words: Sequence[PageWord], image: Image.Image) -> bool:
    """Whether the picture bears them out, as far as their font names their characters."""
    checked = proofread(words, image)
    pairs = zip(words, checked or (), strict=False)
    return bool(checked) and all(a.text == b.text or UNREADABLE in a.text for a, b in pairs)


def _look_at(
    image: Image.Image, capital: float, words: Sequence[PageWord], quickly: bool = False
) -> dict[PageWord, Cell]:
    """They are set one below another first, since they are a small part of the image."""
    if not words:
        return {}
    boxes = np.array([grown(word.box, word.height / 6) for word in words])
    corners = (boxes[:, :2] - _AROUND).astype(int)
    boxes -= np.tile(corners, 2)
    width, height = (boxes[:, 2:].max(axis=0) + _AROUND).astype(int)
    xs = (corners[:, :1] + np.arange(width)).clip(0, image.width - 1)
    ys = (corners[:, 1:] + np.arange(height)).clip(0, image.height - 1)
    sheet = np.asarray(image)[ys[:, :, None], xs[:, None]].reshape(-1, width)
    boxes[:, 1::2] += height * np.arange(len(boxes))[:, None]
    seen = ready_recogniser().read_boxes(Image.fromarray(sheet), capital, boxes.tolist(), quickly)
    return {
        w: own for w, own in zip(words, seen, strict=True) if own and UNREADABLE not in own.text
    }


def _bears_out(seen: Cell, word: PageWord) -> bool:
    letters = seen.text.replace(" ", "")
    return len(letters) == len(word.text) and all(map(_look_alike, letters, word.text))


def _most_telling(words: Sequence[PageWord]) -> list[PageWord]:
    """Those with the most outlines for their length come first, so that few need be read."""
    return sorted(words, key=lambda w: -(len({g.shape for g in w.glyphs}) ** 2) / len(w.glyphs))


def is_sure(seen: Cell) -> bool:
    return (seen.confidence or 0) >= SURE


def _is_garbage(words: Sequence[PageWord], readings: Readings) -> bool:
    likenesses = [
        fuzz.ratio(word.text, seen.text)
        for word, seen in readings.items()
        if len(seen.text) >= 3 and is_sure(seen)
    ]
    if are_ocr(words):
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
