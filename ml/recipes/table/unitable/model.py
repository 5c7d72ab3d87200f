"""A saved `unitable` model: the structure, then the boxes, then the text in each box."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ml.nn.saved import load_network, load_settings
from ml.recipes.table.unitable.decoding import Decoded, Grammar, generate
from ml.recipes.table.unitable.grammars import BoxGrammar, StructureGrammar, TextGrammar
from ml.recipes.table.unitable.matching import match_boxes
from ml.recipes.table.unitable.network import EncoderDecoder, as_pixels
from ml.recipes.table.unitable.sequences import END, STARTS, TokenList
from ml.recipes.table.unitable.settings import PARTS
from ml.tables.boxes import Box
from ml.tables.pixels.images import window_of
from ml.tables.pixels.strips import has_text
from ml.tables.recogniser import Recogniser, Request, with_text
from ml.tables.table import Table
from ml.tables.vocabulary import Vocabulary
from ml.tables.warnings import TableWarning
from ml.tables.words.placement import fill_from_words

_CELLS_AT_ONCE = 32


class UniTableRecogniser(Recogniser):
    batch_size = 8
    box_kind = "text_box"

    def __init__(self, folder: Path, device: str) -> None:
        self._device = device
        self._lists = {part: TokenList.load(folder / part) for part in ("structure", "bbox")}
        self._text = Vocabulary.load(folder / "cell")
        self._models: dict[str, EncoderDecoder] = {}
        for part, kind in PARTS.items():
            tokens = len(self._text if part == "cell" else self._lists[part])
            network = EncoderDecoder(load_settings(folder / part, kind), tokens)
            self._models[part] = load_network(folder / part, network).to(device)
        mask = np.zeros(len(self._text), bool)
        mask[[END, *self._text.text_ids()]] = True
        self._text_grammar = TextGrammar(mask)
        self.warnings = [TableWarning.of("lossy_vocabulary")] if self._text.is_lossy else []

    def best_device(self) -> str:
        return "cuda" if torch.cuda.is_available() else "cpu"

    @torch.no_grad()
    def read_all(self, requests: Sequence[Request]) -> list[Table]:
        # A decoder finds a table in anything, even in a blank page.
        asked = [
            number
            for number, (image, words, height, _) in enumerate(requests)
            if words or has_text(image.convert("L"), height)
        ]
        tables = [Table(0, 0, ())] * len(requests)
        images = [requests[number].image for number in asked]
        for number, (table, filled) in zip(asked, self._lay_out(images), strict=True):
            image, words, *_ = requests[number]
            if words is None:
                tables[number] = self._with_read_text(image, table, filled)
            else:
                tables[number] = fill_from_words(table, words, image)
        return tables

    def _lay_out(self, images: list[Image.Image]) -> list[tuple[Table, list[bool]]]:
        if not images:
            return []
        structures = [StructureGrammar(self._lists["structure"]) for _ in images]
        box_image = self._models["bbox"].settings.image
        boxes = [BoxGrammar(self._lists["bbox"], box_image) for _ in images]
        decoded_structures = self._decode("structure", images, structures)
        decoded_boxes = self._decode("bbox", images, boxes)
        results = []
        for number, image in enumerate(images):
            tags = decoded_structures[number]
            table, filled = structures[number].result(tags.chances)
            text_boxes = boxes[number].result(image.size)
            table, left_over = match_boxes(table, filled, text_boxes, image.size)
            lacking = sum(f and not c.text_box for f, c in zip(filled, table.cells, strict=True))
            problems = {
                self._cut_off("structure_cut_off", "structure"): tags.cut_off,
                self._cut_off("boxes_cut_off", "bbox"): decoded_boxes[number].cut_off,
                TableWarning.of("spare_boxes", count=left_over): left_over,
                TableWarning.of("missing_boxes", count=lacking): lacking,
            }
            warnings = tuple(problem for problem, holds in problems.items() if holds)
            results.append((replace(table, warnings=warnings), filled))
        return results

    def _with_read_text(self, image: Image.Image, table: Table, filled: list[bool]) -> Table:
        cells = list(table.cells)
        cut_off = 0
        wanted = [n for n, cell in enumerate(cells) if filled[n] or cell.text_box]
        # A box is only as exact as its coordinates, and a cut letter is worse than a margin.
        unit = np.divide(image.size, self._models["bbox"].settings.image[::-1])
        reach = np.r_[-unit, unit]
        for start in range(0, len(wanted), _CELLS_AT_ONCE):
            chosen = wanted[start : start + _CELLS_AT_ONCE]
            boxes = np.array([cells[n].text_box or cells[n].box for n in chosen]) + reach
            crops = [cut_out(image, box) for box in boxes.tolist()]
            texts = self._decode("cell", crops, [self._text_grammar] * len(crops))
            for index, text in zip(chosen, texts, strict=True):
                tokens = self._text.decode(text.tokens)
                chance = float(np.prod(text.chances))
                confidence = round((cells[index].confidence or 0) * chance, 4)
                cells[index] = replace(with_text(cells[index], tokens), confidence=confidence)
                cut_off += text.cut_off
        warnings = table.warnings
        if cut_off:
            warnings += (self._cut_off("text_cut_off", "cell", count=cut_off),)
        return replace(table, cells=tuple(cells), warnings=warnings)

    def _decode(
        self, part: str, images: Sequence[Image.Image], grammars: Sequence[Grammar]
    ) -> list[Decoded]:
        model = self._models[part]
        pixels = torch.stack([as_pixels(image, model.settings.image) for image in images])
        return generate(model, model.encoder(pixels.to(self._device)), STARTS[part], grammars)

    def _cut_off(self, kind: str, part: str, count: int = 1) -> TableWarning:
        return TableWarning.of(kind, limit=self._models[part].settings.max_tokens, count=count)


def cut_out(image: Image.Image, box: Box) -> Image.Image:
    """At least one pixel, and nothing from beyond the image."""
    return image.crop(window_of(box, image))
