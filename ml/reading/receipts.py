"""What `predict` has written into a folder, so that it can tell its own files from a person's.

A hidden file in the folder has a line for each write: the SHA-256 of the bytes, and the file's
name. It moves with the folder, and no source or input takes in hidden files. Lines are only ever
appended, so several processes share it without a lock.
"""

import os
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

RECEIPTS = ".trainwright-written"

_LINE = re.compile(rb"([0-9a-f]{64}) (\S+)\r?\n")  # a line that a crash tore matches nothing


class Receipts:
    def __init__(self, name: str = RECEIPTS) -> None:
        self._name = name
        self._digests: dict[tuple[Path, str], set[str]] = defaultdict(set)
        self._bytes_read: dict[Path, int] = defaultdict(int)

    def digests(self, file: Path) -> set[str]:
        """Of all that `predict` ever wrote under this name."""
        self._read_new_lines(file.parent)
        return self._digests[file.parent, _spelled(file)]

    def add(self, file: Path, digest: str) -> None:
        if digest not in self.digests(file):
            with (file.parent / self._name).open("ab") as lines:
                lines.write(f"{digest} {_spelled(file)}\n".encode())

    def _read_new_lines(self, folder: Path) -> None:
        try:
            with (folder / self._name).open("rb") as lines:
                lines.seek(self._bytes_read[folder])
                new = lines.read()
        except (FileNotFoundError, NotADirectoryError):
            return
        self._bytes_read[folder] += new.rfind(b"\n") + 1
        for digest, name in _LINE.findall(new):
            self._digests[folder, name.decode("latin-1")].add(digest.decode())


def _spelled(file: Path) -> str:
    return quote(os.fsencode(file.name))
