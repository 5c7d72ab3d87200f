"""The `pdf_text` step: pages of unlabelled PDFs, each with the phrases that its text layer has.

A page is stored as a table's sample is, with its phrases for a label.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median

from PIL import ImageDraw

from ml.engine import Config, Context, SourceFiles
from ml.reading.parsing import BadRecord, composed, printable
from ml.recipes.table.data.examining import digest_of_pixels
from ml.recipes.table.data.intake import file_aliases
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.tables.boxes import enclose
from ml.tables.cells import Word
from ml.tables.exports.pictures import GREEN, as_png, contact_sheet
from ml.tables.pages.crop import cut_out
from ml.tables.pages.document import open_document
from ml.tables.pages.page import Page
from ml.tables.pages.pdf import PdfPage
from ml.tables.pages.word_breaks import without_leaders
from ml.tables.pages.words import LOWER, RAISE, PageWord
from ml.tables.pixels.images import text_height
from ml.tables.text.proofreading import are_sound
from ml.tables.tokens import UNREADABLE

_MOST_PAGES = 400
_FEWEST_OF_A_FILE = 3  # pages
_FEWEST_WORDS = 10
_LONGEST_PHRASE = 24  # characters, after which no further word joins it
_WORD_GAP = 0.6  # of a word's height
_UNUSABLE = re.compile(f"[{UNREADABLE}{RAISE}{LOWER}\u0590-\u08ff\ufb1d-\ufeff]")
"""Also scripts that run from the right, whose order in a text layer is not that on the page."""


def collect_pdf_text(config: Config, context: Context) -> dict[str, float]:
    entries = [entry for entry in context.sources["images"] if entry.source == "images"]
    pdfs = {
        digest: (entry, name)
        for entry in entries
        for name, digest in entry.hashes.items()
        if name.lower().endswith(".pdf")
    }
    each = max(_FEWEST_OF_A_FILE, _MOST_PAGES // max(1, len(pdfs)))
    pages = (
        (digest, sample)
        for digest in context.progress(sorted(pdfs), "reading PDFs")
        for sample in _pages_of(*pdfs[digest], each, context)
    )
    index = []
    phrases = 0
    with ShardWriter(context.output) as shards:
        for digest, sample in islice(pages, _MOST_PAGES):
            pixels = digest_of_pixels(sample.picture())
            aliases = file_aliases(*pdfs[digest])
            row = shards.add(sample)
            index.append(ShardRow(row, pixels, "train", group=digest[:32], aliases=aliases))
            phrases += len(phrases_of(sample))
    write_shard_index(context.output, index)
    if index:
        _attach_samples(Samples(context.output, index[:4]), context)
    elif pdfs:
        context.warn("no PDF under sources.images has text of its own for the reader to learn from")
    return {"pages": len(index), "phrases": phrases}


def usable_pages(context: Context) -> list[ShardRow]:
    """For a later step: all but those of a document whose tables are labelled and held out."""
    if "pdf_text" not in context.inputs:
        return []
    held_out = read_shard_index(context.inputs["dataset"], "val", "test")
    barred = {name for placed in held_out for name in placed.ids}
    pages = read_shard_index(context.inputs["pdf_text"], "train")
    return [page for page in pages if barred.isdisjoint(page.ids)]


def phrases_of(sample: Sample) -> list[Word]:
    return [Word(text, tuple(box)) for text, box in json.loads(sample.table or "[]")]


def _pages_of(files: SourceFiles, name: str, most: int, context: Context) -> Iterator[Sample]:
    """At most `most` pages, spread evenly over the document."""
    try:
        with open_document(files.read(name)) as document:
            stride = math.ceil(len(document) / most)
            for number in range(1, len(document) + 1, stride):
                if sample := _as_sample(document.page(number), printable(f"{name}, page {number}")):
                    yield sample
    except BadRecord as error:
        context.warn(f"{printable(str(files.root / name))} teaches the reader nothing: {error}")


def _as_sample(page: Page, name: str) -> Sample | None:
    """None for a scan, and for a text layer that is not what the page shows."""
    if not (isinstance(page, PdfPage) and page.is_typeset):
        return None
    crop = cut_out(page, (0, 0, *page.size), for_reading=True)
    words = [w for w in without_leaders(crop.words) if w.quarters == 0 and not w.is_hidden]
    if len(words) < _FEWEST_WORDS or not are_sound(words, crop.image):
        return None
    phrases = []
    for run in _runs(words):
        text = composed(" ".join(word.text for word in run))
        box = [round(edge, 1) for edge in enclose(word.box for word in run)]
        phrases.append((text, box))
    size = [0, 0, *crop.image.size]
    label = json.dumps(phrases, ensure_ascii=False)
    return Sample(name, as_png(crop.image), size, text_height(crop.image), label)


def _runs(words: Sequence[PageWord]) -> list[list[PageWord]]:
    """Words that follow each other on a line, in the usual size of the page's text."""
    usual = median(word.height for word in words)
    runs: list[list[PageWord]] = []
    for word in words:
        if _UNUSABLE.search(word.text) or not 0.7 < word.height / usual < 1.4:
            runs.append([])
        elif runs and runs[-1] and _goes_on(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    return [run for run in runs if run]


def _goes_on(run: Sequence[PageWord], word: PageWord) -> bool:
    last = run[-1]
    is_level = abs(last.box[3] - word.box[3]) < word.height / 3
    is_near = 0 <= word.box[0] - last.box[2] < _WORD_GAP * word.height
    return is_level and is_near and sum(len(own.text) + 1 for own in run) < _LONGEST_PHRASE


def _attach_samples(samples: Samples, context: Context) -> None:
    pictures = []
    for number in range(len(samples)):
        picture = samples[number].picture().convert("RGB")
        for phrase in phrases_of(samples[number]):
            ImageDraw.Draw(picture).rectangle(phrase.box, outline=GREEN, width=3)
        pictures.append(picture)
    contact_sheet(pictures, columns=4, tile=(300, 400)).save(context.output / "samples.png")
    context.attach(context.output / "samples.png")
