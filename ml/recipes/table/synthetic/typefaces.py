"""The font files that lines of text are drawn in, and the characters that each one has."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font

from ml.engine import InputError
from ml.recipes.table.synthetic.fonts import FAMILIES, font_file

Family = list[Path]


def find_families(patterns: Sequence[str]) -> list[Family]:
    """Those that come with the packages, and the installed files that match each pattern."""
    families = [[font_file(n, bold) for bold in (False, True)] for n in range(len(FAMILIES))]
    installed = {Path(f).name: Path(f) for f in sorted(findSystemFonts())} if patterns else {}
    for pattern in patterns:
        files = [installed[name] for name in sorted(installed) if fnmatchcase(name, pattern)]
        if not files:
            raise InputError(f"cell.fonts: no installed font's file is named like '{pattern}'")
        families.append(files)
    return families


@cache
def characters_of(file: Path) -> frozenset[str]:
    return frozenset(map(chr, FT2Font(str(file)).get_charmap()))


@cache
def commonness(file: Path) -> float:
    """Tables have far less slanted text than fonts have slanted faces."""
    return 0.2 if re.search("Italic|Oblique", FT2Font(str(file)).style_name) else 1.0
