"""Writes the files of `predict`, and never over a person's work.

That is any file that `predict` did not write, or that has changed since it did.
"""

import errno
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import product
from os.path import realpath
from pathlib import Path
from typing import Any

from ml.engine.base.errors import InputError
from ml.engine.base.files import replacing, sha256_of
from ml.reading.receipts import RECEIPTS, Receipts

Files = Mapping[Path, bytes | Path | None]
"""The result, and then its side files: each one's bytes, a file to copy, or None to remove it."""
_ADVICE = "choose another --out, or add --overwrite to replace it"


class Outputs:
    def __init__(self, folder: Path, overwrite: bool, advice: str = _ADVICE) -> None:
        """`advice` says how to have a file written that is kept."""
        self.folder = folder
        self._advice = advice
        self._overwrite = overwrite
        self._receipts = Receipts()

    def write(self, files: Files) -> None:
        """Each file atomically. If one is refused, none is written."""
        allowed = {}
        for file, content in files.items():
            objection = self._objection(file)
            if not objection:
                allowed[file] = content
            elif content is not None and not _holds(file, content):
                raise InputError(objection)
        # The result comes last, so that it never names a side file that is not there yet.
        for file, content in reversed(allowed.items()):
            if content is not None:
                self._replace(file, content)
            elif file.is_file():
                file.unlink(missing_ok=True)

    def require_free(self, file: Path) -> None:
        """Raises what `write` would, before the work is done."""
        if objection := self._objection(file):
            raise InputError(objection)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """For a recipe that writes its own files: stops it before it replaces a person's.

        Only what is written through Python shows here, and only below the output folder.
        """
        real_folder = realpath(self.folder)
        touched: set[Path] = set()
        loses_receipts = False

        def approve(path: Path, destroys: bool) -> None:
            nonlocal loses_receipts
            file = Path(realpath(path.parent), path.name)
            if file in touched or not file.is_relative_to(real_folder):
                return
            if file.name == RECEIPTS:
                loses_receipts |= destroys
            elif not (objection := self._objection(file)):
                touched.add(file)
            elif destroys:  # a person's file that is only added to stays theirs
                raise InputError(objection)

        guards = _write_guards()
        guards.append(approve)
        try:
            yield
        finally:
            guards.remove(approve)
            if loses_receipts:
                self._receipts = Receipts()
            for file in filter(os.path.isfile, touched):
                self._receipts.add(file, sha256_of(file))

    def _objection(self, file: Path) -> str | None:
        if file.is_dir():
            return f"{file} is a folder; move it, or choose another --out"
        if not file.exists():
            return None
        if not os.access(file, os.W_OK):  # a rename would pay no heed to that
            return f"{file}: {os.strerror(errno.EACCES)}"
        if self._overwrite:
            return None
        # Hashed first: whatever another process has put here by then, it has also noted by then.
        digest = sha256_of(file)
        written = self._receipts.digests(file)
        if digest in written:
            return None
        cause = (
            "has been changed since it was written" if written else "was not written by Trainwright"
        )
        return f"{file} {cause}. It is kept: {self._advice}"

    def _replace(self, file: Path, content: bytes | Path) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            # Noted first: after a crash, the old bytes and the new both count as ours.
            self._receipts.add(file, _digest(content))
            with replacing(file) as sibling:
                if isinstance(content, Path):
                    shutil.copyfile(content, sibling)
                else:
                    sibling.write_bytes(content)
        except OSError as error:
            raise InputError(f"{file} cannot be written: {error.strerror}") from None


def _digest(content: bytes | Path) -> str:
    return sha256_of(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()


def _holds(file: Path, content: bytes | Path) -> bool:
    return file.is_file() and sha256_of(file) == _digest(content)


@cache
def _write_guards() -> list[Callable[[Path, bool], None]]:
    """Each is called with a path that Python is about to change, and whether its bytes are lost.

    An audit hook cannot be taken away again, so there is one for the whole process.
    """
    guards: list[Callable[[Path, bool], None]] = []

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if not guards:
            return
        destroys = True
        if event == "open":
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_RDWR):
                return
            destroys = not flags & (os.O_APPEND | os.O_EXCL)
        elif event == "os.rename":
            path = arguments[1]
        elif event == "os.remove" and arguments[1] == -1:  # not relative to an open folder
            path = arguments[0]
        elif event == "shutil.rmtree" and arguments[1] is None:  # it removes by open folders
            for folder, _, names in os.walk(os.fsdecode(arguments[0])):
                for name, guard in product(names, guards):
                    guard(Path(folder, name), destroys)
            return
        elif event == "os.truncate":
            path = arguments[0]
        else:
            return
        if not isinstance(path, int):
            for guard in guards:
                guard(Path(os.fsdecode(path)), destroys)

    sys.addaudithook(audit)
    return guards
