"""Text files as people's editors save them. What cannot be told for sure is refused or named."""

from __future__ import annotations

import codecs
import re

ASSUMED_WINDOWS = "not UTF-8, so read as Windows-1252; if accents look wrong, save it as UTF-8"

_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Western words have an accent or two in a row. Other alphabets are all high bytes.
_OTHER_ALPHABET = re.compile(rb"[\x81-\x84\x86-\x90\x98-\x9f\xa1-\xff]{4}")


class UnclearEncoding(ValueError):
    def __init__(self, data: bytes, offset: int, problem: str) -> None:
        super().__init__(f"{problem}; save the file as UTF-8")
        self.line = data[:offset].count(b"\n") + 1


def wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, from a byte-order mark or from the zero bytes of a first ASCII letter."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    zeros = tuple(byte == 0 for byte in start[:4])
    return {(0, 1, 0, 1): "utf-16-le", (1, 0, 1, 0): "utf-16-be"}.get(zeros)  # type: ignore[arg-type]


def decode(data: bytes, declared: str | None = None) -> tuple[str, bool]:
    """The text, and whether Windows-1252 had to be assumed.

    A `declared` encoding counts only where the bytes are not Unicode, as editors leave stale ones.
    """
    wide = wide_encoding(data)
    try:
        return data.decode(wide or "utf-8-sig"), False
    except UnicodeDecodeError as error:
        if wide:
            raise UnclearEncoding(data, error.start, f"it is broken {wide.upper()}") from None
        offset = error.start
    if declared and (codec := _codec(declared)) and not codec.startswith("utf"):
        try:
            return data.decode(codec), False
        except (UnicodeError, LookupError):
            raise UnclearEncoding(data, offset, f"it is not {declared}, as it says") from None
    if _OTHER_ALPHABET.search(data):
        raise UnclearEncoding(data, offset, "it is neither UTF-8 nor a Western encoding")
    if _UTF8_SEQUENCE.search(data):
        raise UnclearEncoding(data, offset, "it mixes UTF-8 with another encoding")
    try:
        return data.decode("cp1252"), True
    except UnicodeDecodeError:
        raise UnclearEncoding(data, offset, "it is neither UTF-8 nor Windows-1252") from None


def _codec(name: str) -> str | None:
    try:
        codec = codecs.lookup(name).name
    except LookupError:
        return None
    return "cp1252" if codec in ("iso8859-1", "ascii") else codec  # as browsers read them
