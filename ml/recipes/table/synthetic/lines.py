"""Sheets of drawn lines for the reader, each in one font, as a screen, a PDF or a scanner shows it.

Rules, dot leaders and fills are drawn too, and are in no label. Text in a foreign script, on its
side or upside-down is labelled as unreadable.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageFilter

from ml.recipes.table.synthetic import line_text
from ml.recipes.table.synthetic.fonts import Face
from ml.recipes.table.synthetic.line_text import SCRIPTS
from ml.recipes.table.synthetic.typefaces import Family, characters_of, commonness
from ml.tables.boxes import Box
from ml.tables.pixels.images import as_jpeg
from ml.tables.tokens import UNREADABLE

_LINES = 56
_SHEET_WIDTH = 64  # in font sizes
_LIGATURES = {"ffi": "ﬃ", "ffl": "ﬄ", "fi": "ﬁ", "fl": "ﬂ"}
_INDEX = re.compile(r"(?<=[A-Za-z)])[-−]?\d{1,2}\+?(?![\d.,])|\(\d\)$")
_READ_EITHER_WAY = frozenset("01689 -–—−+=/%()[]|*:.,'oxszlNHIOSXZ")


@dataclass(frozen=True)
class Sheet:
    image: Image.Image
    boxes: list[Box]
    labels: list[str]


def draw_sheet(
    number: int, families: Sequence[Family], labels: Sequence[str], scripts: Sequence[str]
) -> Sheet:
    """`labels` are texts to mix in, and `scripts` those that count as foreign."""
    rng = Random(f"sheet {number}")
    file, lines = _choose_lines(rng, families, labels, scripts)
    is_crisp = rng.random() < 0.4
    size = rng.randint(10, 20) if is_crisp else rng.randint(26, 36)
    sheet = _lay_out(lines, file, size, is_crisp, rng)
    if not is_crisp:
        sheet = _scaled(sheet, rng.choice([rng.uniform(8, 14), rng.uniform(12, 26)]) / size, rng)
    sheet = replace(sheet, image=_worn(sheet.image, rng))
    return _turned(sheet, rng.choice([1, 2, 2, 3])) if rng.random() < 0.04 else sheet


def _choose_lines(
    rng: Random, families: Sequence[Family], labels: Sequence[str], scripts: Sequence[str]
) -> tuple[Path, list[tuple[str, str]]]:
    """A font, and the text and label of each line that it has the characters for."""

    def families_with(letter: str) -> list[Family]:
        return [family for family in families if letter in characters_of(family[0])]

    script = rng.choice(scripts) if scripts and rng.random() < 0.05 else None
    if script and (fitting := families_with(SCRIPTS[script][0])):
        lines = [line_text.foreign_line(rng, script) for _ in range(_LINES)]
    else:
        fitting = families_with("a")
        texts = (line_text.line(rng, labels) for _ in range(_LINES))
        readable = line_text.readable_characters(tuple(scripts))
        lines = [(text, text) for text in texts if readable.issuperset(text)]
    family = rng.choice(fitting)
    [file] = rng.choices(family, [commonness(file) for file in family])
    present = characters_of(file)
    return file, [line for line in lines if present.issuperset(line[0])]


def _lay_out(
    lines: list[tuple[str, str]], file: Path, size: int, is_crisp: bool, rng: Random
) -> Sheet:
    face, small = Face(file, size), Face(file, round(size * rng.uniform(0.6, 0.75)))
    tracking = 0.0 if is_crisp else rng.choice([0, rng.uniform(-0.04, 0.06)]) * size
    ligatures = _LIGATURES if rng.random() < 0.5 else {}
    pad_x = round(size * rng.uniform(0.3, 0.9))
    pitch = round(size * rng.uniform(1.3, 1.9))
    width = _SHEET_WIDTH * size
    coverage = np.zeros((pitch * (len(lines) + 2), width + 4 * size), np.uint8)
    is_ruled = rng.random() < 0.4
    has_leaders = rng.random() < 0.12
    boxes: list[Box] = []
    labels = []
    left, top = size, pitch
    for text, label in lines:
        for letters, ligature in ligatures.items():
            text = text.replace(letters, ligature) if ligature in characters_of(file) else text
        if text[:2] in ("$ ", "€ ", "£ "):
            text = text[0] + " " * rng.choice([1, 2, 5]) + text[2:]
        if has_leaders and label[-1].isalpha():
            text += rng.choice(["", " "]) + rng.choice([".", ". ", ". "]) * rng.randint(4, 14)
        elif has_leaders and rng.random() < 0.2:
            text = ". " * rng.randint(2, 6) + " " + text
        index = _index_in(text, rng)
        drop = round(size * rng.choice([-0.35, -0.35, 0.15]))
        faces = [small if place in index else face for place in range(len(text))]
        widths = (own.width(c) + tracking for own, c in zip(faces, text, strict=True))
        places = np.cumsum([0, *widths]).round().astype(int).tolist()
        extent = places[-1] + 2 * pad_x
        if extent > width - size:
            continue
        if left + extent > width:
            left, top = size, top + pitch
        baseline = top + round(pitch / 2 + 0.32 * size)
        for own, character, place in zip(faces, text, places, strict=False):
            y = baseline + drop if own is small else baseline
            own.write(coverage, character, left + pad_x + place, y)
        if rng.random() < 0.03:
            under = baseline + max(2, size // 7)
            coverage[under : under + max(1, size // 14), left + pad_x : left + extent - pad_x] = 255
        slips = (rng.uniform(-0.12, 0.12) * size for _ in range(4))
        x0, y0, x1, y1 = np.add((left, top, left + extent, top + pitch), list(slips)).tolist()
        boxes.append((x0, y0, x1, y1))
        labels.append(label)
        if is_ruled:
            _frame(coverage, (left, top, left + extent, top + pitch), max(1, size // 14))
        left += extent
    return Sheet(Image.fromarray(255 - coverage[: top + 2 * pitch]), boxes, labels)


def _index_in(text: str, rng: Random) -> range:
    """The characters to set small, above or below the line: often none."""
    found = _INDEX.search(text)
    return range(*found.span()) if found and rng.random() < 0.5 else range(0)


def _frame(coverage: np.ndarray, box: tuple[int, int, int, int], thickness: int) -> None:
    left, top, right, bottom = box
    for y in (top, bottom):
        coverage[y : y + thickness, left : right + thickness] = 200
    for x in (left, right):
        coverage[top:bottom, x : x + thickness] = 200


def _scaled(sheet: Sheet, scale: float, rng: Random) -> Sheet:
    size = round(sheet.image.width * scale), round(sheet.image.height * scale)
    kind = rng.choice([Image.Resampling.BOX, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
    across, down = size[0] / sheet.image.width, size[1] / sheet.image.height
    boxes = [(x0 * across, y0 * down, x1 * across, y1 * down) for x0, y0, x1, y1 in sheet.boxes]
    return Sheet(sheet.image.resize(size, kind), boxes, sheet.labels)


def _worn(image: Image.Image, rng: Random) -> Image.Image:
    """In other greys and weights, and sometimes scanned, faxed or compressed."""
    size = image.width / (_SHEET_WIDTH + 4)
    noise = np.random.default_rng(rng.getrandbits(32))
    is_scan = size >= 12 and rng.random() < 0.25
    if is_scan:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.01, 0.045) * size))
    paper = np.asarray(image, np.float32) / 255
    if is_scan:
        grain = noise.standard_normal(paper.shape, np.float32) * rng.uniform(0, 0.04)
        paper = (paper + grain).clip(0, 1)
    if is_scan and size >= 19 and rng.random() < 0.5:
        paper = (paper > rng.uniform(0.55, 0.75)).astype(np.float32)
    paper **= rng.uniform(0.75, 1.6)
    dark = rng.choice([0, 0, rng.uniform(0, 100)])
    light = rng.choice([255, 255, rng.uniform(205, 255)])
    image = Image.fromarray((dark + paper * (light - dark)).astype(np.uint8))
    if rng.random() < 0.3:
        return Image.open(as_jpeg(image, quality=rng.randint(45, 92)))
    return image


def _turned(sheet: Sheet, quarters: int) -> Sheet:
    """Against the clock, and without the lines that would still make sense."""
    image, boxes = sheet.image, sheet.boxes
    for _ in range(quarters):
        boxes = [(y0, image.width - x1, y1, image.width - x0) for x0, y0, x1, y1 in boxes]
        image = image.transpose(Image.Transpose.ROTATE_90)
    lines = zip(boxes, sheet.labels, strict=True)
    kept = [
        box for box, label in lines if len(label) > 1 and not _READ_EITHER_WAY.issuperset(label)
    ]
    return Sheet(image, kept, [UNREADABLE] * len(kept))
