"""A saved table model, of either architecture: images in, tables out."""

import base64
import binascii
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image
from rich.console import Console
from rich.progress import Progress

from ml.engine import InputError
from ml.reading.images import MAX_PIXELS
from ml.reading.parsing import BadRecord
from ml.recipes.table.core.found import FoundTable
from ml.recipes.table.core.pictures import ImageLike, name_of, open_image
from ml.recipes.table.core.table import Box, Cell, InvalidTable, Table, Word
from ml.recipes.table.core.tokens import as_one_line, pair_tags, split_tokens
from ml.recipes.table.documents.finding import READY, load_detector, ready_model
from ml.recipes.table.documents.marking import Marker
from ml.recipes.table.documents.opening import Pages
from ml.recipes.table.formats.word_files import Words, load_words
from ml.recipes.table.imaging.images import OutsizeImage, text_height_within_limits
from ml.recipes.table.inference.cell_text import Text
from ml.recipes.table.inference.extracting import Choices, extract


class Request(NamedTuple):
    image: Image.Image
    words: list[Word] | None
    text_height: float
    is_upright: bool = False
    """Whether that is known, so that no other way up need be tried."""


class Crashed(InputError):
    """The image is within every limit, and yet reading it ran out of memory or met a bug."""


class TableModel:
    batch_size = 1
    """How many images the networks take at once."""
    box_kind = "box"
    """Which of a cell's two boxes the model predicts. The other is worked out from it."""
    _served_columns = ("image",)
    _folder = READY

    def __init__(self, networks: list[Any]) -> None:
        self.warnings: list[str] = []
        """What a user should know about all its results."""
        self._networks = networks
        self._device = "cpu"

    def to(self, device: Any) -> Self:
        self._device = str(device)
        for network in self._networks:
            network.to(device)
        return self

    def predict(self, image: ImageLike, words: Words | None = None) -> Table:
        """The table in an image file, its bytes or a Pillow image. One without text has no rows.

        With `words`, a JSON file or a list of `{"text": …, "bbox": …}` in the image's pixels, the
        cells take their text from those.
        """
        try:
            return self._read([_request(image, words)])[0]
        except (OutsizeImage, InvalidTable) as error:
            raise InputError(f"{name_of(image)}: {error}") from None

    def predict_batch(
        self,
        images: Iterable[ImageLike],
        words: Iterable[Words | None] | None = None,
        progress: bool = True,
    ) -> list[Table | InputError]:
        """A table for each image, or in its place the error that kept it from being read."""
        images = list(images)
        pairs = list(zip(images, [None] * len(images) if words is None else words, strict=True))
        results: list[Table | InputError] = []
        with Progress(console=Console(stderr=True), transient=True, disable=not progress) as bar:
            task = bar.add_task("reading", total=len(pairs))
            for start in range(0, len(pairs), self.batch_size):
                results += self._predict_together(pairs[start : start + self.batch_size])
                bar.update(task, completed=len(results))
        return results

    def extract(
        self,
        document: str | Path | bytes,
        *,
        pages: Pages = None,
        join: bool = True,
        text: Text = "auto",
        password: str | None = None,
    ) -> list[FoundTable]:
        """All tables of a PDF, a TIFF of many pages or a page's image, each with its `parts`."""
        name = "the document" if isinstance(document, bytes) else str(document)
        source = document if isinstance(document, bytes) else Path(document)

        def warn(warning: str) -> None:
            warnings.warn(f"{name}: {warning}", stacklevel=4)

        try:
            return extract(self, source, Choices(pages, join, text, password), warn)
        except (BadRecord, ValueError) as error:
            raise InputError(f"{name}: {error}") from None
        except OSError as error:
            raise InputError(f"{name}: {error.strerror or error}") from None

    def serve(self, request: Any) -> list[str]:
        """For MLflow: HTML for each image, given as bytes or base64, in a list or a frame.

        Never as a path, which would let a client make the server read its own files.
        """
        images = request["image"] if hasattr(request, "keys") else request
        if isinstance(images, str | bytes):
            images = [images]
        try:
            files = [i if isinstance(i, bytes) else base64.b64decode(str(i)) for i in images]
        except binascii.Error:
            raise InputError("an image is sent as its bytes, or as those in base64") from None
        pages = []
        for result in self.predict_batch(files, progress=False):
            if isinstance(result, InputError):
                raise result
            pages.append(result.to_html())
        return pages

    def _read(self, requests: Sequence[Request]) -> list[Table]:
        raise NotImplementedError

    def _read_one(
        self, image: Image.Image, words: list[Word] | None = None, is_upright: bool = False
    ) -> Table:
        height = text_height_within_limits(image.convert("L"))
        return self._read([Request(image, words, height, is_upright)])[0]

    def _read_boxes(
        self, grey: Image.Image, height: float, boxes: Sequence[Box]
    ) -> list[Cell | None]:
        """The text in each box that has ink, with the reader's certainty as its confidence.

        An architecture that cannot read given boxes borrows the reader of `ready`.
        """
        return ready_model()._read_boxes(grey, height, boxes)

    @cached_property
    def _detector(self) -> Marker:
        detector = load_detector(self._folder)
        self._networks.append(detector.network.to(self._device))
        return detector

    def _predict_together(
        self, pairs: Sequence[tuple[ImageLike, Words | None]]
    ) -> list[Table | InputError]:
        """As one batch if all goes well, and else one by one, where each has its own error."""
        if len(pairs) > 1:
            with suppress(Exception):
                if requests := _requests_that_fit(pairs):
                    return list(self._read(requests))
        return [self._predict_or_explain(image, words) for image, words in pairs]

    def _predict_or_explain(self, image: ImageLike, words: Words | None) -> Table | InputError:
        """Each error is a new one, since a traceback would keep the image's arrays alive."""
        try:
            return self.predict(image, words)
        except InputError as error:
            return InputError(str(error))
        except MemoryError:
            return Crashed(f"{name_of(image)}: there is not enough memory for it")
        except Exception as error:
            return Crashed(f"{name_of(image)}: {type(error).__name__}: {error}")


def _request(image: ImageLike, words: Words | None) -> Request:
    picture = open_image(image)
    loaded = None if words is None else load_words(words)
    return Request(picture, loaded, text_height_within_limits(picture.convert("L")))


def _requests_that_fit(pairs: Sequence[tuple[ImageLike, Words | None]]) -> list[Request] | None:
    """None if together they have more pixels than one image may have."""
    requests = []
    for image, words in pairs:
        requests.append(_request(image, words))
        if sum(request.image.width * request.image.height for request in requests) > MAX_PIXELS:
            return None
    return requests


def with_text(cell: Cell, tokens: Iterable[str]) -> Cell:
    text, marks = split_tokens(pair_tags(as_one_line(tokens)))
    return replace(cell, text=text, marks=marks)
