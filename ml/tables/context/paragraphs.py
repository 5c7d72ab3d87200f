"""Puts a page's words together into lines and paragraphs, and tells headings from prose."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from ml.tables.boxes import Box, enclose
from ml.tables.pages.words import LOWER, RAISE, PageWord
from ml.tables.tokens import UNREADABLE

_NAMES = (
    "table|tab\\.|tabel|tabelle|tableau|tabla|tabela|tabella|tabell|taulukko|quadro|cuadro|таблица"
    "|exhibit|schedule|表|표"
)
_NUMBER = r"(?:no\.? ?)?(?:(?:[A-Z]{1,3}[-.–]? ?)?\d+(?:[-.–]\d+)*[a-z]?|(?-i:[IVX]+|[A-Z]))"
CAPTION = re.compile(
    rf"(?:(?:appendix|annex|supplementary) )?(?:{_NAMES})"
    rf"(?: ?[-–]? ?{_NUMBER}(?!\w|[-.–]\d)(?! (?-i:[a-z])|,|\))| ?[:–—] )",
    re.IGNORECASE,
)
"""Not the start of a sentence, as in "Table 3 shows"."""
FIGURE = re.compile(r"(fig(ure|ura|\.)|abb(ildung|\.)|chart|graph|gr[aá]fico) ?\w?\d", re.I)
NOTE = re.compile(
    rf"-?\*|[†‡§#^{RAISE}¹²³⁴-⁹]|[(\[](\d\d?|[a-zA-Z]|[ivx]+|\*+)[)\]]|(\d\d?|[a-z])\) |"
    r"(?i:(data )?sources?|(foot)?notes?|quellen?|anmerkung(en)?|fuentes?|fonte|notas?|bron"
    r"|n\.?b\.?|abbreviations?|legenda?|key|remarks?)( \d\d?)? ?([:.–—-]|$)|(SOURCE|NOTE)S? "
)
_LABEL = re.compile(rf"(?i:{_NAMES}|item|notes?|sources?)? ?[^\s]{{0,9}}")
_BULLET = re.compile(r"[•▪◦●■\ufffd–-] ")

# In sizes of the font.
_WORD_GAP, _LABEL_GAP, _LINE_GAP = 1.3, 7.0, 0.85
_LARGER = 1.12
_LEGIBLE = 0.3  # the reader's certainty of a line of a scan
_NEIGHBOURS = 20  # lines, among which the rest of one is looked for


@dataclass(frozen=True)
class Paragraph:
    lines: tuple[tuple[PageWord, ...], ...]

    @cached_property
    def words(self) -> list[PageWord]:
        return [word for line in self.lines for word in line]

    @cached_property
    def box(self) -> Box:
        return enclose(word.box for word in self.words)

    @cached_property
    def marked(self) -> str:
        """With the signs around its superscripts."""
        lines = (" ".join(word.text for word in line) for line in self.lines)
        return re.sub(r"(?<=\w-)\n", "", "\n".join(lines)).replace("\n", " ")

    @cached_property
    def text(self) -> str:
        """A raised mark stands apart from its word."""
        joined = self.marked.replace(LOWER + RAISE, "")
        opened = re.sub(rf"^{RAISE}(.*?){LOWER} ?", r"\1 ", joined)
        return " ".join(opened.replace(RAISE, " ").replace(LOWER, "").split())

    @property
    def name(self) -> str:
        """As a title: without last lines in brackets, such as its unit."""
        lines = self.lines
        while len(lines) > 1 and re.fullmatch(r"[(\[].*[)\]]", Paragraph(lines[-1:]).text):
            lines = lines[:-1]
        return Paragraph(lines).text

    @cached_property
    def size(self) -> float:
        return median(map(size_of, self.words))

    @cached_property
    def is_bold(self) -> bool:
        bold = sum(len(word.text) for word in self.words if word.is_bold)
        return bold > 0.6 * sum(len(word.text) for word in self.words)

    @property
    def is_note(self) -> bool:
        """It starts with a mark, which may be a word of its own in smaller print, or "Source:"."""
        first, *others = self.lines[0]
        is_small = bool(others) and len(first.text) < 3 and first.text.isalnum()
        is_raised = is_small and first.box[3] < others[0].box[3] - size_of(others[0]) / 5
        return bool(NOTE.match(self.marked)) or (is_raised and 0 < first.size < others[0].size)

    @property
    def goes_on(self) -> bool:
        """It starts with a small letter, and not as "eBay" does."""
        return self.text[:1].islower() and not self.text[1:2].isupper()

    @property
    def is_phrase(self) -> bool:
        """As against a sentence, or an entry of a list or a form."""
        text = self.text
        if len(text) > 220 or len(self.lines) > 4 or sum(map(str.isalpha, text)) < 3:
            return False
        if UNREADABLE in text or min(word.certainty for word in self.words) < _LEGIBLE:
            return False
        is_sentence = text[-1] in ",;" or (text[-1] in ".:" and len(text.split()) > 7)
        return not (is_sentence or self.goes_on or _BULLET.match(text) or FIGURE.match(text))

    def is_heading(self, usual_size: float) -> bool:
        is_capitals = 5 * sum(map(str.isupper, self.name)) > 3 * len(self.name)
        stands_out = self.is_bold or self.size > _LARGER * usual_size or is_capitals
        return stands_out and self.is_phrase and self.size > 0.8 * usual_size


def size_of(word: PageWord) -> float:
    """A font may state any size, and a scan states none."""
    height = word.box[3] - word.box[1]
    return word.size if height / 2 < word.size < 3 * height else 1.1 * height


def lines_of(words: Iterable[PageWord]) -> list[Paragraph]:
    """From the top. A line ends at a wide gap, so the columns of a page stay apart."""
    phrases: list[list[PageWord]] = []
    for word in words:
        if phrases and _goes_on(phrases[-1][-1], word, _WORD_GAP):
            phrases[-1].append(word)
        else:
            phrases.append([word])
    phrases.sort(key=lambda phrase: phrase[0].box[3])
    for number in sorted(range(len(phrases)), key=lambda number: phrases[number][0].box[0]):
        line = phrases[number]
        near = phrases[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS]
        for other in sorted(filter(None, near), key=lambda other: other[0].box[0]) if line else ():
            if other is line or not _goes_on(line[-1], other[0], _LABEL_GAP):
                continue
            is_label = len(line) < 3 and _LABEL.fullmatch(" ".join(word.text for word in line))
            if is_label or _goes_on(line[-1], other[0], _WORD_GAP):
                line += other
                other.clear()
    return sorted((Paragraph((tuple(own),)) for own in phrases if own), key=lambda p: p.box[1])


def _goes_on(last: PageWord, word: PageWord, gap: float) -> bool:
    (_, top, right, bottom), (left, own_top, _, own_bottom) = last.box, word.box
    if min(bottom, own_bottom) - max(top, own_top) <= 0:
        return False
    small, large = sorted((size_of(last), size_of(word)))
    return -large / 2 < left - right < gap * max(small, 0.8 * large)


def paragraphs_of(lines: Sequence[Paragraph]) -> list[Paragraph]:
    """From the top."""
    groups: list[list[Paragraph]] = []
    for line in lines:
        above = (group for group in groups[:-6:-1] if is_over(group[-1].box, line.box))
        if (group := next(above, None)) and _continues(group, line):
            group.append(line)
        else:
            groups.append([line])
    return [Paragraph(tuple(line.lines[0] for line in group)) for group in groups]


def is_over(one: Box, other: Box) -> bool:
    """Whether one is straight above or below the other, at least in part."""
    return one[0] < other[2] and other[0] < one[2]


def _continues(group: list[Paragraph], line: Paragraph) -> bool:
    last = group[-1]
    if line.box[1] - last.box[3] > _LINE_GAP * last.size:
        return False
    is_open = last.text[-1:].islower() and not last.is_bold and len(last.text) > 60
    if not is_open and (CAPTION.match(line.text) or line.is_note):
        return False
    if line.is_note and group[0].is_note:
        return False
    if line.goes_on:
        return True
    is_alike = last.is_bold == line.is_bold or last.words[-1].is_bold == line.words[0].is_bold
    if not is_alike or max(last.size, line.size) > _LARGER * min(last.size, line.size):
        return False
    # A line that had room for the next word ended its paragraph, unless both are centred.
    first = line.words[0].box
    has_room = last.box[2] + 2 * (first[2] - first[0]) < max(each.box[2] for each in (*group, line))
    is_centred = abs(last.box[0] + last.box[2] - line.box[0] - line.box[2]) < last.size
    return is_centred or not has_room
