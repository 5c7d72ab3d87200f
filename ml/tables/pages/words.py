"""A word on a page, which keeps its characters' boxes so that it can be split between two cells."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from ml.tables.boxes import Box, enclose
from ml.tables.cells import Word
from ml.tables.tokens import Marks, pair_tags, split_tokens

RAISE, LOWER = "\x0e", "\x0f"
"""Stand around a superscript. No other control character is left in a word."""
_TAGS = {RAISE: "<sup>", LOWER: "</sup>"}
UNMAPPED = 0.3
"""The share of words with unknown characters at which a text layer is garbage."""


class Glyph(NamedTuple):
    text: str
    box: Box
    run: int = 0
    """Glyphs that one instruction of a PDF drew share this number."""
    shape: int = 0
    """Those with one text and one outline in a font share this one. It is 0 if not known."""


@dataclass(unsafe_hash=True, slots=True)
class PageWord:
    """Nothing changes one. It is not frozen only because that makes it slow to create."""

    glyphs: tuple[Glyph, ...]
    quarters: int | None = 0
    """How far to turn the page against the clock for it to be upright. None if it is diagonal."""
    is_hidden: bool = False
    """It does not show, but lies on ink: as the words do that OCR lays over a scan."""
    certainty: float = 1.0
    size: float = 0.0
    """Of its font on the page, where a PDF says so."""
    is_bold: bool = False
    baseline: float | None = None
    """Where a PDF has it: its distance from the page's top left corner, downwards as it is read."""
    is_apart: bool = False
    """It is drawn apart from the word before, with no space typed between them."""
    text: str = field(init=False, compare=False)
    box: Box = field(init=False, compare=False)

    def __post_init__(self) -> None:
        texts, boxes, *_ = zip(*self.glyphs, strict=True)
        self.text, self.box = "".join(texts), enclose(boxes)

    @property
    def height(self) -> float:
        """Across its line."""
        x0, y0, x1, y1 = self.box
        return x1 - x0 if self.quarters in (1, 3) else y1 - y0

    @property
    def plain(self) -> Word:
        return Word(self.text, self.box)

    def moved(self, move: Callable[[Box], Box], quarters: int = 0) -> Self:
        """`quarters` says how far `move` turns the page."""
        glyphs = tuple(Glyph(text, move(box), run, shape) for text, box, run, shape in self.glyphs)
        left = None if self.quarters is None else (self.quarters - quarters) % 4
        return type(self)(
            glyphs,
            left,
            self.is_hidden,
            self.certainty,
            self.size,
            self.is_bold,
            None,
            self.is_apart,
        )

    def reading(self, text: str, certainty: float) -> Self:
        return replace(self, glyphs=(Glyph(text, self.box),), certainty=certainty)


def with_superscripts(text: str) -> tuple[str, Marks]:
    """The `text` and `marks` of a cell with the text of such words."""
    letters = text.replace(LOWER + RAISE, "")
    return split_tokens(pair_tags(_TAGS.get(letter, letter) for letter in letters))


def main_direction(words: Sequence[PageWord]) -> int:
    """The `quarters` of most of them. A table's turned headings are fewer than its cells."""
    counts = Counter(word.quarters for word in words if word.quarters is not None)
    return max(counts, key=counts.__getitem__, default=0)


def are_ocr(words: Sequence[PageWord]) -> bool:
    """Whether they are the hidden layer that another program has laid over a scan."""
    return sum(word.is_hidden for word in words) > len(words) / 2
