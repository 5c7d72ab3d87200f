"""Compressed files, told by their first bytes and not by their names."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zipfile
import zlib
from typing import Any, BinaryIO

import pyarrow as pa

from ml.reading.parsing import BadRecord

MAX_FILE_BYTES = 2_000_000_000
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def read_unpacked(file: BinaryIO) -> bytes:
    pieces, size = [], 0
    try:
        stream = _opened(file)
        while piece := stream.read(2**24):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_FILE_BYTES:
                raise BadRecord(f"it holds more than {MAX_FILE_BYTES:,} bytes; split it")
    except _DAMAGE as error:
        raise BadRecord(f"it cannot be unpacked: {error}") from None
    return b"".join(pieces)


def _opened(file: BinaryIO) -> Any:
    start = file.read(10)
    file.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start[4:] == b"1AY&SY":
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(pa.BufferReader(file.read()), "zstd")
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise BadRecord(f"it is an archive or a workbook of {len(names)} files, and not of one")
        return archive.open(names[0])
    return file
