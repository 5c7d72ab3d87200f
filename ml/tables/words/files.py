"""Words with their boxes in pixels, in our own shape and as OCR programs write them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from ml.errors import InputError
from ml.reading.parsing import BadRecord, Notes, composed, decode_text, parse_json
from ml.reading.values import is_missing
from ml.tables.cells import Word
from ml.tables.limits import MAX_WORDS
from ml.tables.words.fields import as_box, read_limited, validated

Words = str | Path | Sequence[Mapping[str, Any]]

_DOUBLED_QUOTE = re.compile(r'\t"[^\t\n"]*+""[^\t\n]*"$', re.MULTILINE)
_WANTED = '{"text": "Total", "bbox": [x0, y0, x1, y1]}, in pixels from the top left'


class _Listed(BaseModel, str_strip_whitespace=True):
    text: str = Field(validation_alias=AliasChoices("text", "transcription"))
    bbox: Any = Field(None, validation_alias=AliasChoices("bbox", "points"))
    """Looked at only where there is text."""


class _Placed(BaseModel):
    """Tesseract's box."""

    left: float
    top: float
    width: float
    height: float


def load_words(words: Words) -> list[Word]:
    name = words if isinstance(words, str | Path) else "the words"
    notes = Notes()
    try:
        if not isinstance(words, str | Path):
            return parse_words(words)
        with Path(words).open("rb") as file:
            found = read_words(read_limited(file), notes)
    except BadRecord as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    for note in notes:
        warnings.warn(f"{name}: {note}", UnicodeWarning, stacklevel=3)
    return found


def read_words(data: bytes, notes: Notes) -> list[Word]:
    text = decode_text(data, notes).lstrip()
    header, *lines = text.split("\n")
    names = [name.strip(' "').lower() for name in header.split("\t")]
    if {"left", "top", "width", "height", "text"}.issubset(names):
        # Tesseract quotes nothing. A spreadsheet that saves its file again doubles each quote.
        is_quoted = '"' in header or bool(_DOUBLED_QUOTE.search(text))
        rows = [_fields(line, is_quoted) for line in lines if line.strip()]
        return parse_words([{"text": ""} | dict(zip(names, row, strict=False)) for row in rows])
    if text[:1] not in "[{":
        raise BadRecord(f"it should be Tesseract's TSV, or a JSON list of words such as {_WANTED}")
    return parse_words(parse_json(text))


def _fields(line: str, is_quoted: bool) -> list[str]:
    return [
        field[1:-1].replace('""', '"') if is_quoted and re.fullmatch('".*"', field) else field
        for field in line.split("\t")
    ]


def parse_words(values: Any) -> list[Word]:
    listed = _as_list(values)
    if len(listed) > MAX_WORDS:
        raise BadRecord(f"it has more words than the limit of {MAX_WORDS:,}")
    words = []
    for number, value in enumerate(listed, 1):
        try:
            word = validated(_Listed, _as_object(value))
            if text := word.text.strip():
                words.append(Word(composed(text), as_box(word.bbox)))
        except BadRecord as error:
            raise BadRecord(f"word {number}: {error}. A word is {_WANTED}") from None
    pages = {str(value.get("page_num")) for value in listed if _has(value, "page_num", "conf")}
    if len(pages) > 1:
        raise BadRecord(f"it has the words of {len(pages)} pages; give each image its own")
    return words


def _as_list(values: Any) -> Sequence[Any]:
    if isinstance(values, list | tuple) and len(values) == 1 and _is_page(values[0]):
        values = values[0] or []  # PaddleOCR lists pages, and gives null for a blank one
    if isinstance(values, Mapping):
        values = values.get("words", values.get("res", values))
    if _has(values, "rec_texts", "rec_polys"):  # PaddleOCR 3
        values = {"text": values["rec_texts"], "bbox": values["rec_polys"]}
    if _has(values, "text") and isinstance(values["text"], list):  # columns, as from pytesseract
        columns = {name: column for name, column in values.items() if isinstance(column, list)}
        if len(set(map(len, columns.values()))) == 1:
            return [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
    if not isinstance(values, list | tuple):
        raise BadRecord(f"it should be a list of words, each such as {_WANTED}")
    return values


def _is_page(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_line, value))
    return value is None or _has(value, "res") or _has(value, "rec_texts")


def _is_line(value: Any) -> bool:
    """PaddleOCR's `[box, [text, score]]`, or EasyOCR's `[box, text, score]`."""
    if not isinstance(value, list | tuple) or len(value) not in (2, 3):
        return False
    return isinstance(value[1], str) or (
        isinstance(value[1], list | tuple) and len(value[1]) == 2 and isinstance(value[1][0], str)
    )


def _as_object(value: Any) -> Any:
    if _is_line(value):
        return {"bbox": value[0], "text": value[1] if isinstance(value[1], str) else value[1][0]}
    if _has(value, "bbox") or _has(value, "points") or not isinstance(value, Mapping):
        return value
    if _has(value, "left", "top", "width", "height"):
        box = validated(_Placed, value)
        sides = box.left, box.top, box.left + box.width, box.top + box.height
        text = value.get("text")  # blocks and lines have none
        if isinstance(text, int | float) and not is_missing(text):
            raise BadRecord(
                f"its text is the number {text}, so zeros may be lost; read Tesseract's output "
                "with dtype=str, or give its TSV file"
            )
        return {"bbox": sides, "text": "" if is_missing(text) else text}
    if _has(value, "x0", "top", "x1", "bottom"):
        raise BadRecord(
            "pdfplumber's boxes are points on a page, and the image's scale is not known; give "
            "[x0, top, x1, bottom] × dpi / 72, less the corner of any crop, as 'bbox'"
        )
    if str(value.get("text", "?")).strip():
        raise BadRecord("'bbox' is missing")
    return value


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, Mapping) and all(key in value for key in keys)
