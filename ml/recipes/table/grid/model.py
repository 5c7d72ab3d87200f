"""A saved `grid` model: split and merge, and then a reader for each cell's strip of text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ml.recipes.table.core.table import Box, Cell, InvalidTable, Table, Word
from ml.recipes.table.formats.words import fill_from_words
from ml.recipes.table.grid.calibration import Calibration
from ml.recipes.table.grid.cell_reader import CellReader
from ml.recipes.table.grid.doubts import find_doubts
from ml.recipes.table.grid.draft import Draft
from ml.recipes.table.grid.splitter import Splitter
from ml.recipes.table.imaging.images import OutsizeImage, on_light_paper
from ml.recipes.table.imaging.strips import cut_strips
from ml.recipes.table.inference.model import Request, TableModel, with_text

_UPRIGHT = 0.7  # the legibility at which no other way up is tried
_CLEARLY_BETTER = 0.25


class GridModel(TableModel):
    def __init__(self, folder: Path) -> None:
        self.structure = Splitter.load(folder)
        self.reader = CellReader(folder)
        self._calibration = Calibration.load(folder)
        super().__init__([self.structure.splitting, self.structure.merging, self.reader.network])

    def uncalibrated(
        self,
        image: Image.Image,
        height: float,
        words: list[Word] | None = None,
        is_upright: bool = False,
    ) -> tuple[Table, dict[int, float]]:
        """The table, with confidences in its cells' places, and the reader's certainty by cell."""
        draft = self.upright(image, height, is_upright)
        table = draft.table
        readings = {}
        if words and not table.cells:
            return replace(table, unplaced=tuple(words)), {}
        if words:
            table = fill_from_words(table, draft.view.move_in(words), draft.view.image)
        elif not draft.strips:
            return Table(0, 0, ()), {}
        elif words is None:  # with an empty list, the cells get no text
            readings = draft.read_all()
        cells = list(table.cells)
        for index, reading in readings.items():
            cell = with_text(cells[index], reading.tokens)
            cells[index] = replace(
                cell, text_box=draft.strips[index].text_box if cell.text else None
            )
        doubts = find_doubts(draft, readings if self.reader.knows_unreadable else {})
        table = replace(table, cells=tuple(cells), warnings=tuple(doubts))
        certainties = {index: reading.certainty for index, reading in readings.items()}
        return draft.view.move_out(table, words or ()), certainties

    def _read(self, requests: Sequence[Request]) -> list[Table]:
        return [
            self._with_confidences(*self.uncalibrated(image, height, words, is_upright))
            for image, words, height, is_upright in requests
        ]

    def _read_boxes(
        self, grey: Image.Image, height: float, boxes: Sequence[Box]
    ) -> list[Cell | None]:
        strips = cut_strips(on_light_paper(grey), height, boxes, self.reader.is_deep)
        readings = iter(self.reader.read([strip.pixels for strip in strips if strip]))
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

    def _with_confidences(self, table: Table, certainties: Mapping[int, float]) -> Table:
        texts = [cell.text for cell in table.cells]
        places = [cell.confidence or 0 for cell in table.cells]
        if calibration := self._calibration:
            places = calibration.of_places(places, texts)
            chances = calibration.of_texts([*certainties.values()], [texts[n] for n in certainties])
            certainties = dict(zip(certainties, chances, strict=True))
        cells = (
            replace(cell, confidence=round(round(place, 4) * certainties.get(index, 1), 4))
            for index, (cell, place) in enumerate(zip(table.cells, places, strict=True))
        )
        return replace(table, cells=tuple(cells))
