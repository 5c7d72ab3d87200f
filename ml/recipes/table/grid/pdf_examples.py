"""The pages of `pdf_text` as the reader trains on them: worn, as their scans would be."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from PIL import Image

from ml.engine import Context
from ml.recipes.table.data.pdf_text import phrases_of, usable_pages
from ml.recipes.table.data.shards import Samples
from ml.recipes.table.data.wear import worn
from ml.tables.boxes import grown, scaled
from ml.tables.pixels.images import on_light_paper, resize, text_height
from ml.tables.pixels.strips import Strip, cut_strips

_MOST_PHRASES = 60_000
_MOST_PASSES = 8
_TEXT_HEIGHTS = 7, 20  # pixels, as in scans of 75 to 200 dots an inch


def pdf_pages(context: Context) -> Samples:
    return Samples(context.inputs.get("pdf_text", context.output), usable_pages(context))


def texts_of(pages: Samples) -> list[str]:
    return [phrase.text for number in range(len(pages)) for phrase in phrases_of(pages[number])]


def worn_phrases(
    pages: Samples, closely: bool, context: Context
) -> Iterator[tuple[Strip | None, str]]:
    """A few pages are used several times over, each time worn in another way."""
    total = min(_MOST_PHRASES, _MOST_PASSES * len(texts_of(pages)))

    def phrases() -> Iterator[tuple[Strip | None, str]]:
        for seed, number in enumerate(cycle(range(len(pages)))):
            rng = np.random.default_rng(seed)
            sample = pages[number]
            scale = min(1.0, rng.uniform(*_TEXT_HEIGHTS) / sample.text_height)
            grey = _scanned(on_light_paper(sample.picture().convert("L")), scale, rng)
            own = phrases_of(sample)
            boxes = [grown(scaled(phrase.box, scale), 1) for phrase in own]
            height = text_height(grey) * rng.uniform(0.85, 1.15)
            strips = cut_strips(grey, height, boxes, closely) if own else []
            yield from zip(strips, (phrase.text for phrase in own), strict=True)

    if total:
        yield from context.progress(islice(phrases(), total), "cutting out the PDFs' text", total)


def _scanned(grey: Image.Image, scale: float, rng: np.random.Generator) -> Image.Image:
    grey = resize(grey, scale, scale)
    return grey if rng.random() < 0.2 else worn(grey, rng)
