"""What was typed onto a page is part of it. A note, a highlight or a stamp is not."""

import ctypes
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from ml.tables.amounts import is_amount
from ml.tables.boxes import Box, holds_middle

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_LONGEST = 64  # characters


class _Annotation(NamedTuple):
    kind: int
    box: Box
    is_a_figure: bool


def flatten_entries(page: pypdfium2.PdfPage) -> bool:
    """Form fields, and each typed figure with any box that it is on. False if there are none."""
    listed = [_annotation(page, index) for index in range(raw.FPDFPage_GetAnnotCount(page))]
    figures = [each.box for each in listed if each.is_a_figure]
    are_entries = [
        each.kind == raw.FPDF_ANNOT_WIDGET
        or each.is_a_figure
        or (each.kind == raw.FPDF_ANNOT_SQUARE and any(holds_middle(each.box, f) for f in figures))
        for each in listed
    ]
    if not any(are_entries):
        return False
    for index in reversed(range(len(listed))):
        if not are_entries[index]:
            raw.FPDFPage_RemoveAnnot(page, index)
    box = page.get_bbox()  # flattening takes a size that the page inherits for Letter
    page.set_mediabox(*box)
    page.set_cropbox(*box)
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return True


def _annotation(page: pypdfium2.PdfPage, index: int) -> _Annotation:
    handle = raw.FPDFPage_GetAnnot(page, index)
    is_seen = not raw.FPDFAnnot_GetFlags(handle) & _UNSEEN
    kind = raw.FPDFAnnot_GetSubtype(handle) if is_seen else raw.FPDF_ANNOT_UNKNOWN
    rect, text = raw.FS_RECTF(), (ctypes.c_ushort * _LONGEST)()
    raw.FPDFAnnot_GetRect(handle, rect)
    raw.FPDFAnnot_GetStringValue(handle, b"Contents", text, ctypes.sizeof(text))
    raw.FPDFPage_CloseAnnot(handle)
    contents = bytes(text).decode("utf-16-le", "replace").rstrip("\0")
    is_a_figure = kind == raw.FPDF_ANNOT_FREETEXT and is_amount(contents)
    return _Annotation(kind, (rect.left, rect.bottom, rect.right, rect.top), is_a_figure)
