"""A recogniser for a table whose cells are known already, and lack only their text."""

from statistics import median

from PIL import Image

from ml.tables.cells import Word
from ml.tables.grid.recogniser import GridRecogniser, ready_recogniser
from ml.tables.recogniser import Recogniser
from ml.tables.table import Table
from ml.tables.words.placement import as_laid_out, place_words


class KnownGrid(Recogniser):
    def __init__(self, grid: Table, recogniser: Recogniser) -> None:
        self._grid = grid
        self._reader = recogniser if isinstance(recogniser, GridRecogniser) else ready_recogniser()

    def read(
        self, image: Image.Image, words: list[Word] | None = None, is_upright: bool = False
    ) -> Table:
        if not words:
            return self._reader.read_cells(image, self._grid)
        reach = median(word.box[3] - word.box[1] for word in words) / 2
        return place_words(self._grid, words, as_laid_out, reach)
