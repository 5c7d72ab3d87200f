"""Notices a row that its table lacks, such as the last one, alone at the top of the next page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ml.tables.amounts import is_amount
from ml.tables.boxes import enclose
from ml.tables.cells import Word
from ml.tables.continuations import Piece, ends_low
from ml.tables.warnings import TableWarning


def noting_stray_rows(pieces: list[Piece], page: int, loose: Sequence[Word]) -> list[Piece]:
    """`loose` is what that page has outside its tables. Each table is followed up to the next."""
    tops = [own.upright(own.table.parts[0].box)[1] for own in pieces if own.page == page]
    noted = []
    for piece in pieces:
        bottom = piece.upright(piece.table.parts[0].box)[3] if piece.page == page else 0
        end = min((top for top in tops if top >= bottom), default=1)
        is_followed = piece.page == page or (piece.page == page - 1 and ends_low(piece))
        between = [w for w in loose if is_followed and bottom < piece.upright(w.box)[1] < end]
        if amounts := _first_row(piece, between):
            warning = TableWarning.of("stray_row", page=page, amounts=" | ".join(amounts))
            table = replace(piece.table, warnings=(*piece.table.warnings, warning))
            piece = replace(piece, table=table)
        noted.append(piece)
    return noted


def _first_row(piece: Piece, words: list[Word]) -> list[str]:
    """The amounts of a line that has one in most of the table's columns of amounts."""
    words = [word for word in words if is_amount(word.text)]
    if len(words) < 2:
        return []
    columns = defaultdict(list)
    for cell in piece.table.cells:
        if cell.text_box and cell.row >= piece.table.header_rows and is_amount(cell.text):
            columns[cell.column].append(piece.upright(cell.text_box))
    if len(columns) < 2:
        return []
    boxes = np.array([piece.upright(word.box) for word in words])
    x0, _, x1, _ = np.array(list(map(enclose, columns.values()))).T[:, :, None]
    is_in_column = (x0 < boxes[:, 2]) & (boxes[:, 0] < x1)
    for y in np.sort(boxes[:, 1::2].mean(axis=1)):
        on_line = is_in_column & (boxes[:, 1] < y) & (y < boxes[:, 3])
        if on_line.any(axis=1).mean() > 1 / 2:
            return [words[number].text for number in np.flatnonzero(on_line.any(axis=0))]
    return []
