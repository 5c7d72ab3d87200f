"""A table on its way to a picture: its cells, each with a style, and the page that they are on.

Lengths are in drawn pixels, of which `Page.scale` make one pixel of the picture.
"""

from dataclasses import dataclass, field
from random import Random

from ml.recipes.table.synthetic.fonts import FAMILIES
from ml.tables.cells import Cell
from ml.tables.table import Table

Colour = tuple[int, int, int]
BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0
TOP, MIDDLE, BOTTOM = 0.0, 0.5, 1.0
BULLET = "•"
"""It begins an item of a list in a cell."""
SANS = (3, 0.3, 0.5, 1.5, 5, 3, 0.7)
"""Weights of the font families, for what is mostly set without serifs."""
SERIF = (0.7, 0.7, 0.3, 6, 3, 1.5, 1.5)


@dataclass(frozen=True)
class Rule:
    colour: Colour
    width: int
    inset: float = 0
    """How far a horizontal rule stops short of the cell's sides."""
    double: bool = False
    dash: int = 0
    """The length of a dash, or 0 for a solid rule."""


@dataclass(frozen=True)
class Style:
    ink: Colour = BLACK
    fill: Colour | None = None
    bold: bool = False
    italic: bool = False
    underlined: bool = False
    across: float = LEFT
    down: float = MIDDLE
    quarter_turns: int = 0
    """1 reads upwards, and -1 downwards."""
    wrap_at: float = float("inf")
    indent: int = 0
    wrapped_indent: int = 0
    """Added to `indent` from the second line on."""
    least_width: int = 0
    space_above: int = 0
    space_below: int = 0
    sign_apart: bool = False
    """The first word, a currency sign, stands at the left of the cell."""
    overhang: int = 0
    """Room at the right for a closing parenthesis or a per cent sign, so that digits line up."""
    leader: str = ""
    """What is repeated from the end of the text to the end of the cell. It is not text."""
    above: Rule | None = None
    below: Rule | None = None
    left: Rule | None = None
    right: Rule | None = None


@dataclass(frozen=True)
class Page:
    family: int
    size: int
    scale: int
    """1 gives crisp, hinted text. At 2, text falls between pixels."""
    leading: int
    pad_x: int
    pad_y: int
    paper: Colour = WHITE
    frame: Rule | None = None
    spacing: int = 0
    """Half of the gap between the borders of neighbouring cells."""

    def ems(self, count: float) -> int:
        return round(count * self.size)


@dataclass
class Draft:
    """A line break in a cell's text is drawn as one, and is a space in the label."""

    page: Page
    header_rows: int = 0
    cells: list[tuple[Cell, Style]] = field(default_factory=list)

    def add(self, cell: Cell, style: Style) -> None:
        self.cells.append((cell, style))

    def table(self) -> Table:
        cells = tuple(cell for cell, _ in self.cells)
        rows = max(cell.row + cell.rowspan for cell in cells)
        columns = max(cell.column + cell.colspan for cell in cells)
        return Table(rows, columns, cells, self.header_rows)


def choose_size(rng: Random) -> tuple[int, int]:
    """The size of the text in drawn pixels, and the scale."""
    scale = rng.choice([1, 2])
    return round(rng.triangular(9.6, rng.choice([18, 24.4]), 13)) * scale, scale


def choose_page(
    rng: Random, families: tuple[float, ...], pad_x: tuple[float, float], pad_y: tuple[float, float]
) -> Page:
    """The paddings are ranges, in ems."""
    size, scale = choose_size(rng)
    return Page(
        family=rng.choices(range(len(FAMILIES)), families)[0],
        size=size,
        scale=scale,
        leading=round(size * rng.uniform(1.12, 1.35)),
        pad_x=max(2 * scale, round(size * rng.uniform(*pad_x))),
        pad_y=max(scale, round(size * rng.uniform(*pad_y))),
    )


def body_rows(rng: Random) -> int:
    return rng.choices([rng.randint(1, 3), rng.randint(3, 8), rng.randint(9, 20)], [2, 15, 1.5])[0]
