"""A saved table model, of either architecture: images in, tables out."""

import base64
import binascii
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from rich.console import Console
from rich.progress import Progress

from ml.errors import InputError
from ml.reading.images import MAX_PIXELS
from ml.reading.parsing import BadRecord
from ml.tables.cells import InvalidTable
from ml.tables.choices import Areas, Choices
from ml.tables.exports.pictures import ImageLike, bytes_of, name_of, open_image
from ml.tables.extract import extract
from ml.tables.grid.recogniser import ready_recogniser
from ml.tables.networks import READY, Graph, graph_file
from ml.tables.pages.document import Pages
from ml.tables.phrases.grouping import LayoutNetworks
from ml.tables.pixels.images import OutsizeImage, text_height_within_limits
from ml.tables.recogniser import Recogniser, Request
from ml.tables.regions.detector import Detector
from ml.tables.schema import load_schema
from ml.tables.table import Table
from ml.tables.text.cell_text import Text
from ml.tables.warnings import TableWarning
from ml.tables.words.files import Words, load_words

if TYPE_CHECKING:
    import pandas as pd


class Crashed(InputError):
    """The image is within every limit, and yet reading it ran out of memory or met a bug."""


class TableModel:
    _served_columns = ("image",)

    def __init__(
        self, recogniser_on: Callable[[str], Recogniser], detector_on: Callable[[str], Detector]
    ) -> None:
        """Each loads its part of the model on the device that it is given."""
        self._loaders = recogniser_on, detector_on
        self._device = "cpu"
        self.recogniser = recogniser_on(self._device)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads it anew."""
        return type(self), self._loaders

    @cached_property
    def detector(self) -> Detector:
        return self._loaders[1](self._device)

    @property
    def warnings(self) -> list[TableWarning]:
        """What a user should know about all its results."""
        return list(self.recogniser.warnings)

    def to(self, device: Any) -> Self:
        if str(device) != self._device:
            self._device = str(device)
            self.recogniser = self._loaders[0](self._device)
            vars(self).pop("detector", None)
        return self

    def predict(self, image: ImageLike, words: Words | None = None) -> Table:
        """The table in an image file, its bytes or a Pillow image. One without text has no rows.

        With `words`, a JSON file or a list of `{"text": …, "bbox": …}` in the image's pixels, the
        cells take their text from those.
        """
        try:
            return self.recogniser.read_all([_request(image, words)])[0]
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
            for start in range(0, len(pairs), self.recogniser.batch_size):
                results += self._predict_together(pairs[start : start + self.recogniser.batch_size])
                bar.update(task, completed=len(results))
        return results

    def extract(
        self,
        document: str | Path | bytes | BinaryIO,
        *,
        pages: Pages = None,
        join: bool = True,
        text: Text = "auto",
        password: str | None = None,
        title: str | None = None,
        area: Areas = None,
    ) -> list[Table]:
        """All tables of a PDF, a TIFF of many pages or a page's image, each with its `parts`."""
        name = name_of(document, "the document")

        def warn(warning: str) -> None:
            warnings.warn(f"{name}: {warning}", stacklevel=4)

        try:
            source = Path(document) if isinstance(document, str | PathLike) else bytes_of(document)
            choices = Choices(pages, join, text, password, title, area)
            return extract(source, self.detector, self.recogniser, choices, warn)
        except (BadRecord, ValueError) as error:
            raise InputError(f"{name}: {error}") from None
        except OSError as error:
            raise InputError(f"{name}: {error.strerror or error}") from None

    def extract_rows(
        self, documents: Iterable[str | Path], schema: str | Path, **choices: Any
    ) -> "pd.DataFrame":
        """One table of all the tables that have a schema's columns. `choices` are `extract`'s.

        Each document that fails gives a warning, and is in the frame's `attrs["failed"]`.
        """
        import pandas as pd

        wanted = load_schema(Path(schema))
        rows, failed = [], {}
        for document in [documents] if isinstance(documents, str | PathLike) else documents:
            try:
                own = wanted.rows_of(self.extract(document, **choices))
                rows += [[*values, str(document), page, doubt] for *values, page, doubt in own]
            except (BadRecord, InputError) as error:
                is_named = isinstance(error, InputError)
                failed[str(document)] = str(error) if is_named else f"{document}: {error}"
                warnings.warn(failed[str(document)], stacklevel=2)
        types = {"number": "float64", "date": "datetime64[ms]", "page": "int64"}
        frame = pd.DataFrame(rows, columns=list(wanted.types))
        frame = frame.astype({n: types[kind] for n, kind in wanted.types.items() if kind in types})
        frame.attrs["failed"] = failed
        return frame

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

    def _predict_together(
        self, pairs: Sequence[tuple[ImageLike, Words | None]]
    ) -> list[Table | InputError]:
        """As one batch if all goes well, and else one by one, where each has its own error."""
        if len(pairs) > 1:
            with suppress(Exception):
                if requests := _requests_that_fit(pairs):
                    return list(self.recogniser.read_all(requests))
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


@cache
def ready_model() -> TableModel:
    """For work on a CPU that needs some model, whichever one is being trained."""
    detect, *layout = (Graph(graph_file(READY, name)) for name in ("detect", "relate", "pair"))
    detector = Detector.load(READY, detect, LayoutNetworks(*layout))
    return TableModel(lambda _: ready_recogniser(), lambda _: detector)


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
