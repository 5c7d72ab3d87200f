"""The `grid` architecture at work: split and merge, and then a reader for each cell's text."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ml.tables.boxes import Box
from ml.tables.cells import Cell, InvalidTable, Word
from ml.tables.grid.calibration import Calibration
from ml.tables.grid.draft import Draft
from ml.tables.grid.reader import CellReader, Reading
from ml.tables.grid.split_merge import Splitter
from ml.tables.networks import PARTS, READY, Graph, Network, graph_file
from ml.tables.pixels.images import OutsizeImage, on_light_paper, text_height_within_limits
from ml.tables.pixels.strips import cut_strips
from ml.tables.recogniser import Recogniser, Request, with_text
from ml.tables.table import Table
from ml.tables.tokens import UNREADABLE
from ml.tables.vocabulary import Vocabulary
from ml.tables.warnings import TableWarning
from ml.tables.words.placement import fill_from_words

_UPRIGHT = 0.7  # the legibility at which no other way up is tried
_CLEARLY_BETTER = 0.25

_PROSE = 0.25  # of the image's height
_MARKED = 0.08  # of the cells with text
_LEGIBLE = 0.5  # of the cells with text


class Abilities(NamedTuple):
    reviews: bool = True
    """The structure model gives a second opinion on its lines."""
    is_deep: bool = True
    """The reader takes closely cut strips, and its result does not depend on their padding."""
    knows_unreadable: bool = True
    """The reader marks what is turned or foreign, and does not read it as some text."""


class GridRecogniser(Recogniser):
    def __init__(self, folder: Path, network: Callable[[str], Network], can: Abilities) -> None:
        self.structure = Splitter(network("split"), network("merge"), can.reviews)
        vocabulary = Vocabulary.load(folder / PARTS["read"])
        self.reader = CellReader(network("read"), vocabulary, can.is_deep, can.knows_unreadable)
        self._calibration = Calibration.load(folder)

    def uncalibrated(
        self,
        image: Image.Image,
        height: float,
        words: list[Word] | None = None,
        is_upright: bool = False,
    ) -> tuple[Table, dict[int, float]]:
        """The table, with confidences in its cells' places, and the reader's certainty by cell."""
        return self._with_texts(self.upright(image, height, is_upright), words)

    def read_cells(self, image: Image.Image, grid: Table) -> Table:
        """Gives text to cells that have their boxes, and the chances of their places."""
        grey = on_light_paper(image.convert("L"))
        draft = Draft(self.structure, self.reader, grey, text_height_within_limits(grey), grid=grid)
        return self._with_confidences(*self._with_texts(draft, None), are_placed=True)

    def _with_texts(self, draft: Draft, words: list[Word] | None) -> tuple[Table, dict[int, float]]:
        table = draft.table
        readings = {}
        if words and not table.cells:
            return replace(table, unplaced=tuple(words)), {}
        if words:
            table = fill_from_words(table, draft.view.move_in(words), draft.view.image)
        elif not draft.strips and not draft.is_given:
            return Table(0, 0, ()), {}
        elif words is None:  # with an empty list, the cells get no text
            readings = draft.read_all()
        cells = list(table.cells)
        for index, reading in readings.items():
            cell = with_text(cells[index], reading.tokens)
            cells[index] = replace(
                cell, text_box=draft.strips[index].text_box if cell.text else None
            )
        doubts = _doubts(draft, readings if self.reader.knows_unreadable else {})
        table = replace(table, cells=tuple(cells), warnings=tuple(doubts))
        certainties = {index: reading.certainty for index, reading in readings.items()}
        return draft.view.move_out(table, words or ()), certainties

    def read_all(self, requests: Sequence[Request]) -> list[Table]:
        return [
            self._with_confidences(*self.uncalibrated(image, height, words, is_upright))
            for image, words, height, is_upright in requests
        ]

    def read_boxes(
        self, grey: Image.Image, height: float, boxes: Sequence[Box], quickly: bool = False
    ) -> list[Cell | None]:
        """The text in each box that has ink, with the reader's certainty as its confidence."""
        strips = cut_strips(on_light_paper(grey), height, boxes, self.reader.is_deep)
        read = self.reader.glance if quickly else self.reader.read
        readings = iter(read([strip.pixels for strip in strips if strip]))
        cells: list[Cell | None] = [None] * len(strips)
        for index, strip in enumerate(strips):
            if strip:
                reading = next(readings)
                cell = Cell(0, 0, text_box=strip.text_box, confidence=reading.certainty)
                cells[index] = with_text(cell, reading.tokens)
        return cells

    def upright(self, image: Image.Image, height: float, is_upright: bool = False) -> Draft:
        """The way up that reads best. A reader that cannot tell leaves the image as it is."""
        grey = image.convert("L")
        grey = on_light_paper(grey) if self.structure.reviews else grey
        best = given = Draft(self.structure, self.reader, grey, height)
        if is_upright or not self.reader.knows_unreadable or not given.strips:
            return given
        for quarters in (3, 1, 2):
            if best.legibility >= _UPRIGHT:
                break
            with suppress(OutsizeImage, InvalidTable):
                other = Draft(self.structure, self.reader, grey, height, quarters)
                if other.legibility > max(best.legibility, given.legibility + _CLEARLY_BETTER, 0.5):
                    best = other
        return best

    def _with_confidences(
        self, table: Table, certainties: Mapping[int, float], are_placed: bool = False
    ) -> Table:
        texts = [cell.text for cell in table.cells]
        places = [cell.confidence or 0 for cell in table.cells]
        if calibration := self._calibration:
            places = places if are_placed else calibration.of_places(places, texts)
            chances = calibration.of_texts([*certainties.values()], [texts[n] for n in certainties])
            certainties = dict(zip(certainties, chances, strict=True))
        cells = (
            replace(cell, confidence=round(round(place, 4) * certainties.get(index, 1), 4))
            for index, (cell, place) in enumerate(zip(table.cells, places, strict=True))
        )
        return replace(table, cells=tuple(cells))


@cache
def ready_recogniser() -> GridRecogniser:
    return GridRecogniser(READY, lambda name: Graph(graph_file(READY, name)), Abilities())


def _doubts(draft: Draft, readings: Mapping[int, Reading]) -> list[TableWarning]:
    """`readings` is empty where the text came from given words."""
    doubts = []
    if draft.prose >= _PROSE:
        doubts.append(TableWarning.of("like_a_page"))
    marked = sum(UNREADABLE in reading.tokens for reading in readings.values())
    if marked > _MARKED * len(readings):
        doubts.append(TableWarning.of("unknown_script", marked=marked, filled=len(readings)))
    elif sum(reading.is_legible for reading in readings.values()) < _LEGIBLE * len(readings):
        doubts.append(TableWarning.of("illegible"))
    return doubts
