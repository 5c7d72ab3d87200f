"""Words with their boxes, from a PDF or any OCR, and the cells that they belong to."""

from __future__ import annotations

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel

from ml.engine import InputError
from ml.reading.parsing import BadRecord, Notes, decode_text, parse_json
from ml.recipes.table.core.table import Box, Table, Word, enclose
from ml.recipes.table.formats.fields import as_box, validated
from ml.recipes.table.formats.folder import read_limited
from ml.recipes.table.imaging.images import text_height

Words = str | Path | Sequence[Mapping[str, Any]]


class _ListedWord(BaseModel, str_strip_whitespace=True):
    text: str
    bbox: Any = None  # looked at only where there is text


def load_words(words: Words) -> list[Word]:
    name = words if isinstance(words, str | Path) else "the words"
    notes = Notes()
    try:
        if not isinstance(words, str | Path):
            return parse_words(words)
        with Path(words).open("rb") as file:
            text = decode_text(read_limited(file), notes)
        for note in notes:
            warnings.warn(f"{name}: {note}", UnicodeWarning, stacklevel=3)
        return parse_words(parse_json(text))
    except BadRecord as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def parse_words(values: Any) -> list[Word]:
    """A list of `{"bbox": …, "text": …}`, which may stand under the key `words`."""
    values = values.get("words") if isinstance(values, dict) else values
    if not isinstance(values, list | tuple):
        raise BadRecord('it should be a list of words, each as {"text": …, "bbox": …}')
    words = []
    for number, value in enumerate(values, 1):
        try:
            word = validated(_ListedWord, value)
            if text := word.text.strip():
                words.append(Word(text, as_box(word.bbox)))
        except BadRecord as error:
            raise BadRecord(f"word {number}: {error}") from None
    return words


def as_listed(words: list[Word]) -> str:
    return " ".join(word.text for word in words)


def as_laid_out(words: list[Word]) -> str:
    """Line by line, whatever order they were listed in."""
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.box[1] - word.box[3]):  # the tallest first
        line = next((line for line in lines if _on_one_line(line[0], word)), None)
        if line is None:
            lines.append(line := [])
        line.append(word)
    listed = {id(word): place for place, word in enumerate(words)}
    texts = []
    for line in sorted(lines, key=lambda line: line[0].box[1]):
        if any(unicodedata.bidirectional(c) in ("R", "AL") for word in line for c in word.text):
            # Only the listing knows the order of a line that runs both ways.
            texts.append(as_listed(sorted(line, key=lambda word: listed[id(word)])))
            continue
        line.sort(key=lambda word: word.box[0])
        texts.append(line[0].text + "".join(_joint(*p) + p[1].text for p in pairwise(line)))
    return " ".join(texts)


def fill_from_words(table: Table, words: Sequence[Word], image: Image.Image) -> Table:
    """For a predicted table, whose edges hug the ink more tightly than words' boxes do."""
    reach, frame = text_height(image.convert("L")) / 2, (0, 0, *image.size)
    cells = tuple(replace(cell, text_box=None) for cell in table.cells)
    return place_words(replace(table, cells=cells), words, as_laid_out, reach, frame)


def place_words(
    table: Table,
    words: Sequence[Word],
    join: Callable[[list[Word]], str],
    reach: float = 0.0,
    frame: Box | None = None,
) -> Table:
    """A word goes to the cell that it overlaps most, if half of it is in the table at all.

    The table counts as `reach` pixels larger on each side, but no larger than `frame`. The other
    words become `unplaced`.
    """
    regions = np.array([cell.box for cell in table.cells], float).reshape(-1, 4)
    if len(regions):
        outer = regions == enclose(regions.tolist())
        regions += outer * np.array([-reach, -reach, reach, reach])
        regions = regions.clip(frame[:2] * 2, frame[2:] * 2) if frame else regions
    owned: dict[int, list[Word]] = defaultdict(list)
    unplaced = []
    for word in words:
        x0, y0, x1, y1 = word.box
        x1, y1 = max(x1, x0 + 0.01), max(y1, y0 + 0.01)  # a box without area still has a place
        sides = np.minimum(regions[:, 2:], (x1, y1)) - np.maximum(regions[:, :2], (x0, y0))
        shared = sides.clip(0).prod(axis=1)
        if shared.sum() > (x1 - x0) * (y1 - y0) / 2:
            owned[int(shared.argmax())].append(word)
        else:
            unplaced.append(word)
    cells = list(table.cells)
    for index, own in owned.items():
        cells[index] = replace(cells[index], text=join(own), text_box=enclose(w.box for w in own))
    return replace(table, cells=tuple(cells), unplaced=tuple(unplaced))


def _on_one_line(tall: Word, word: Word) -> bool:
    shared = min(tall.box[3], word.box[3]) - max(tall.box[1], word.box[1])
    return shared >= 0.4 * (word.box[3] - word.box[1])


def _joint(left: Word, right: Word) -> str:
    """Chinese and Japanese have no spaces, though OCR cuts them into words."""
    touching = right.box[0] - left.box[2] < 0.15 * (left.box[3] - left.box[1])
    wide = all(unicodedata.east_asian_width(c) in "WF" for c in (left.text[-1], right.text[0]))
    return "" if touching and wide and "HANGUL" not in unicodedata.name(right.text[0], "") else " "
