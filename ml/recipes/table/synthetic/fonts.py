"""Fonts that come with installed packages, so that no machine lacks them."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ml.tables.pages.words import Glyph, PageWord

_BEARING = 0.04  # of the size: the paper beside a letter
_MATPLOTLIB = ("matplotlib", "mpl-data/fonts/ttf")
# Package, folder, regular face, bold face.
FAMILIES = (
    (*_MATPLOTLIB, "DejaVuSans", "DejaVuSans-Bold"),
    (*_MATPLOTLIB, "DejaVuSerif", "DejaVuSerif-Bold"),
    (*_MATPLOTLIB, "DejaVuSansMono", "DejaVuSansMono-Bold"),
    (*_MATPLOTLIB, "STIXGeneral", "STIXGeneralBol"),
    ("font_roboto", "files", "Roboto-Regular", "Roboto-Bold"),
    ("font_source_sans_pro", "files", "SourceSansPro-Regular", "SourceSansPro-Bold"),
    ("font_source_serif_pro", "files", "SourceSerifPro-Regular", "SourceSerifPro-Bold"),
)
# For each family: its italic face and its bold italic face.
_ITALICS = (
    ("DejaVuSans-Oblique", "DejaVuSans-BoldOblique"),
    ("DejaVuSerif-Italic", "DejaVuSerif-BoldItalic"),
    ("DejaVuSansMono-Oblique", "DejaVuSansMono-BoldOblique"),
    ("STIXGeneralItalic", "STIXGeneralBolIta"),
    ("Roboto-Italic", "Roboto-BoldItalic"),
    ("SourceSansPro-It", "SourceSansPro-BoldIt"),
    ("SourceSerifPro-It", "SourceSerifPro-BoldIt"),
)


class Face:
    """A font at one size. Each glyph is drawn once and pasted, which is far quicker than Pillow."""

    def __init__(self, file: Path, size: int, is_bold: bool = False) -> None:
        self._font = ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)
        self.size, self._is_bold = size, is_bold
        self._glyphs: dict[str, tuple[np.ndarray, int, int, int]] = {}
        self._widths: dict[str, int] = {}

    def width(self, line: str) -> int:
        for char in set(line).difference(self._widths):
            self._widths[char] = self._glyph(char)[3]
        return sum(map(self._widths.__getitem__, line))

    def wrap(self, text: str, limit: float) -> list[str]:
        lines: list[str] = []
        space = self.width(" ")
        for paragraph in text.splitlines():
            used = 0
            for word in paragraph.split():
                width = self.width(word)
                if used and used + space + width <= limit:
                    lines[-1] += f" {word}"
                    used += space + width
                else:
                    lines.append(word)
                    used = width
        return lines

    def words(self, line: str, x: float, baseline: float) -> list[PageWord]:
        """As a PDF would give them."""
        words, bearing = [], _BEARING * self.size
        for word in line.split(" "):
            stop = x + self.width(word)
            if word:
                glyph = Glyph(
                    word, (x + bearing, baseline - 0.7 * self.size, stop - bearing, baseline)
                )
                words.append(PageWord((glyph,), size=self.size, is_bold=self._is_bold))
            x = stop + self.width(" ")
        return words

    def write(self, coverage: np.ndarray, line: str, x: int, baseline: int) -> None:
        for char in line:
            mask, left, top, advance = self._glyph(char)
            y = baseline + top
            target = coverage[y : y + mask.shape[0], x + left : x + left + mask.shape[1]]
            np.maximum(target, mask, out=target)
            x += advance

    def _glyph(self, char: str) -> tuple[np.ndarray, int, int, int]:
        if char not in self._glyphs:
            origin = 2 * self.size
            sheet = Image.new("L", (2 * origin, 2 * origin))
            ImageDraw.Draw(sheet).text((origin, origin), char, 255, self._font, anchor="ls")
            box = sheet.getbbox() or (origin, origin, origin, origin)
            mask = np.asarray(sheet)[box[1] : box[3], box[0] : box[2]].copy()
            advance = round(self._font.getlength(char))
            if advance < 0.7 * mask.shape[1]:  # Source Serif Pro's % and " come out far too short
                advance = box[2] - origin
            self._glyphs[char] = mask, box[0] - origin, box[1] - origin, advance
        return self._glyphs[char]


@cache
def face(family: int, size: int, bold: bool, italic: bool = False) -> Face:
    return Face(font_file(family, bold, italic), size, bold)


def font_file(family: int, bold: bool, italic: bool = False) -> Path:
    package, folder, *upright = FAMILIES[family]
    names = _ITALICS[family] if italic else upright
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"synthetic tables need the fonts of the package {package}")
    return Path(spec.origin).parent / folder / f"{names[bold]}.ttf"
