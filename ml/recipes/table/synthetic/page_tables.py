"""Tables for a synthetic page: made to fit its column, as long ones or as parts of such."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random
from typing import NamedTuple

from PIL import ImageOps

from ml.recipes.table.synthetic import choose_kind, office
from ml.recipes.table.synthetic.invoices import invoice
from ml.recipes.table.synthetic.rendering import Setting, measure, placed_words, typeset
from ml.recipes.table.synthetic.styles import Draft
from ml.tables.boxes import moved
from ml.tables.cells import with_boxes_moved
from ml.tables.table import Table

_LEAST_TEXT = 7.5  # pixels
_MOST_CELLS = 400
_LONG = 60  # characters


class Room(NamedTuple):
    width: int
    height: int
    text_size: float
    is_lettered: bool
    is_at_top: bool
    """Where a table may go on from the page before."""
    pattern: float | None
    """Where all tables of a page look alike, the seed of their look."""


Tables = Callable[[Random, Room], tuple[Setting, float] | None]
"""Gives a table and the scale at which it fits, or None."""


def invented_table(rng: Random, room: Room) -> tuple[Setting, float] | None:
    look = rng if room.pattern is None else Random(room.pattern)
    kinds = [choose_kind(look).invent, office.prose_table, office.ledger, office.figure_sheet]
    kinds.append(partial(invoice, is_annotated=True))
    draft = look.choices(kinds, [10, 6, 1, 4, 1.5])[0](look)
    if min(draft.page.paper) < 240 or not _is_plainly_a_table(draft):
        return None
    draft.page = replace(draft.page, paper=(255, 255, 255))
    xs, ys = measure(draft)
    scale = min(room.text_size / draft.page.size, room.width / (xs[-1] + 4))
    if scale * draft.page.size < _LEAST_TEXT:
        return None
    if look.random() < 0.6:  # spread over the whole column, as word processors do
        draft = _widened(draft, xs, room.width / scale - 4, look)
    runs = _runs_of_rows(draft)
    head = [run for run in runs if run.stop <= draft.header_rows]
    body = runs[len(head) :]
    if room.pattern is not None and body:
        body = [body[n] for n in sorted(rng.sample(range(len(body)), rng.randint(1, len(body))))]
    elif len(body) > 2 and rng.random() < 0.25:
        times = _MOST_CELLS // len(draft.cells)
        body[1:-1] = body[1:-1] * rng.randint(1, max(1, times))
    is_rest = room.is_at_top and rng.random() < 0.4
    if is_rest:
        head, body = head * (rng.random() < 0.4), body[rng.randrange(len(body) or 1) :]
    kept, used = [], 4
    for run in head + body:
        if (used := used + ys[run.stop] - ys[run.start]) * scale > room.height:
            break
        kept.append(run)
    if len(kept) <= len(head) or (len(kept) < 2 and not is_rest):
        return None
    draft = _with_rows(draft, kept, sum(map(len, head)))
    if is_rest and not head and rng.random() < 0.5:
        draft = _with_a_row_from_before(draft)
    if len({cell.column for cell, _ in draft.cells if cell.text}) < 2:
        return None
    setting = typeset(draft, draft.page.size, room.is_lettered)
    setting = _trimmed(setting, (draft.page.size - draft.page.spacing) // draft.page.scale - 2)
    return setting, min(scale * draft.page.scale, room.width / setting.image.width)


def _trimmed(setting: Setting, margin: int) -> Setting:
    image, table, words = setting
    table = with_boxes_moved(table, lambda box: moved(box, -margin, -margin))
    return Setting(ImageOps.crop(image, margin), table, placed_words(words, 1, -margin, -margin))


def _is_plainly_a_table(draft: Draft) -> bool:
    """Names and values with no rule, header or figures stand on every letter and invoice."""
    table: Table = draft.table()
    if min(table.rows, table.columns) < 2:
        return False
    is_drawn = any(style.below or style.fill for _, style in draft.cells)
    values = [cell.text for cell in table.cells if cell.column]
    return bool(is_drawn or table.header_rows or not any(map(str.isalpha, "".join(values))))


def _widened(draft: Draft, xs: list[int], width: float, rng: Random) -> Draft:
    shares = [rng.choice([1, 1, 1, rng.uniform(0.2, 4)]) for _ in xs[1:]]
    shares[0] *= rng.choice([1, 1, 5])
    spare = max(0, width - xs[-1]) / sum(shares)
    wanted = [
        b - a + int(spare * share) - 2 * draft.page.pad_x
        for a, b, share in zip(xs, xs[1:], shares, strict=False)
    ]
    cells = [
        (cell, style if cell.colspan > 1 else replace(style, least_width=wanted[cell.column]))
        for cell, style in draft.cells
    ]
    return replace(draft, cells=cells)


def _with_a_row_from_before(draft: Draft) -> Draft:
    """Of its first row, only the long texts are left for this page."""
    if not any(cell.row == 0 and len(cell.text) > _LONG for cell, _ in draft.cells):
        return draft
    cells = [
        (cell if cell.row or len(cell.text) > _LONG else replace(cell, text=""), style)
        for cell, style in draft.cells
    ]
    return replace(draft, cells=cells)


def _runs_of_rows(draft: Draft) -> list[range]:
    """No cell reaches from one into the next."""
    inside = {row for c, _ in draft.cells for row in range(c.row + 1, c.row + c.rowspan)}
    stop = max(cell.row + cell.rowspan for cell, _ in draft.cells)
    starts = [row for row in range(stop) if row not in inside]
    return list(map(range, starts, [*starts[1:], stop]))


def _with_rows(draft: Draft, runs: list[range], header_rows: int) -> Draft:
    result, top = Draft(draft.page, header_rows), 0
    for run in runs:
        for cell, style in draft.cells:
            if cell.row in run:
                if not top and cell.row == run.start and style.left and not style.above:
                    style = replace(style, above=style.left)
                result.add(replace(cell, row=cell.row - run.start + top), style)
        top += len(run)
    return result
