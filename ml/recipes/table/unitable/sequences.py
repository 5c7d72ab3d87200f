"""A table's structure and boxes as tokens, and the vocabularies of all three parts."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ml.engine import Context
from ml.engine.base.file_names import TOKENIZER
from ml.recipes.table.start import starting_part
from ml.recipes.table.unitable.settings import COORDINATES, TOKENS
from ml.tables.boxes import Box
from ml.tables.cells import Cell
from ml.tables.table import Table
from ml.tables.vocabulary import Vocabulary

# In the published order, so that these ids are the same in every vocabulary.
SPECIALS = (
    *("<sos>", "<eos>", "<pad>", "<unk>", "<empty>", "<sep>"),
    *("[table]", "[html]", "[cell]", "[bbox]", "[cell+bbox]"),
)
END, PAD = SPECIALS.index("<eos>"), SPECIALS.index("<pad>")
STARTS = {
    "structure": SPECIALS.index("[html]"),
    "bbox": SPECIALS.index("[bbox]"),
    "cell": SPECIALS.index("[cell]"),
}
EMPTY_CELL, FILLED_CELL = "<td></td>", "<td>[]</td>"
OPEN_CELL = "<td"
EMPTY_END, FILLED_END = "></td>", ">[]</td>"
BASE_TOKENS = {
    "structure": (
        *SPECIALS,
        *(EMPTY_CELL, FILLED_CELL, OPEN_CELL, EMPTY_END, FILLED_END),
        *("<tr>", "</tr>", "<tbody>", "</tbody>", "<thead>", "</thead>"),
        *(f' {name}="{span}"' for name in ("rowspan", "colspan") for span in range(2, 20)),
    ),
    "bbox": (*SPECIALS, *(f"bbox-{place}" for place in range(COORDINATES))),
}


class TokenList:
    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = list(dict.fromkeys(tokens))
        self.ids = {token: number for number, token in enumerate(self.tokens)}

    @classmethod
    def load(cls, folder: Path) -> TokenList:
        return cls(json.loads((folder / TOKENS).read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / TOKENS).write_text(json.dumps(self.tokens, indent=0), "utf-8")

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        return [self.ids[token] for token in tokens]


def is_filled(cell: Cell) -> bool:
    return bool(cell.text.strip())


def structure_tokens(table: Table) -> list[str]:
    rows: list[list[str]] = [[] for _ in range(table.rows)]
    for cell in table.cells:
        spans = (("rowspan", cell.rowspan), ("colspan", cell.colspan))
        if attributes := [f' {name}="{span}"' for name, span in spans if span > 1]:
            rows[cell.row] += [OPEN_CELL, *attributes, FILLED_END if is_filled(cell) else EMPTY_END]
        else:
            rows[cell.row].append(FILLED_CELL if is_filled(cell) else EMPTY_CELL)
    tokens = []
    for tag, part in (("thead", rows[: table.header_rows]), ("tbody", rows[table.header_rows :])):
        if part:
            inner = [token for row in part for token in ("<tr>", *row, "</tr>")]
            tokens += [f"<{tag}>", *inner, f"</{tag}>"]
    return tokens


def text_boxes(table: Table) -> list[Box] | None:
    """One for each filled cell, or None if the label lacks any."""
    boxes = [cell.text_box for cell in table.cells if is_filled(cell)]
    return None if None in boxes else [box for box in boxes if box]


def box_tokens(boxes: Sequence[Box], size: tuple[int, int], image: tuple[int, int]) -> list[str]:
    """`size` is the picture's width and height, and `image` the network's height and width."""
    sides = [(size[0], image[1]), (size[1], image[0])] * 2
    return [
        f"bbox-{min(max(round(value / own * side), 0), side)}"
        for box in boxes
        for value, (own, side) in zip(box, sides, strict=True)
    ]


def write_vocabularies(
    labels: Iterable[Table], max_characters: int, context: Context
) -> dict[str, float]:
    """Each part's vocabulary goes into a folder of its name."""
    seen: dict[str, set[str]] = {"structure": set(), "bbox": set()}

    def texts() -> Iterator[str]:
        for table in labels:
            seen["structure"].update(structure_tokens(table))
            yield from (cell.text for cell in table.cells)

    for part in STARTS:
        (context.output / part).mkdir()
    start = starting_part("cell", context)
    first = Vocabulary.load(start).tokens if start else SPECIALS
    text = Vocabulary.build(texts(), max_characters, first)
    text.save(context.output / "cell")
    context.attach(context.output / "cell" / TOKENIZER)
    metrics: dict[str, float] = {"tokens": len(text)}
    for part, new in seen.items():
        start = starting_part(part, context)
        earlier = TokenList.load(start).tokens if start else ()
        tokens = TokenList([*earlier, *BASE_TOKENS[part], *sorted(new)])
        tokens.save(context.output / part)
        context.attach(context.output / part / TOKENS)
        metrics[f"{part}_tokens"] = len(tokens)
    return metrics
