"""Lists a source's files and hashes them. File times serve only to skip rehashing."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import read_note, sha256_of, write_json

Stamp = list[int]
"""Changes whenever a file does. On a disk: its size, modification time and change time."""

CLUTTER = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
_CLOCK_TICK_NS = 2 * 10**9


@dataclass(frozen=True)
class Scanner:
    home: Path
    """It remembers hashes there, and never lists that folder."""

    def list_files(self, location: Path, suffixes: tuple[str, ...]) -> dict[str, Stamp]:
        """Every file under a folder by its relative name, sorted; for a file, just that file."""
        if location.is_file():
            return {location.name: _stamp(location.stat())}
        return dict(sorted(_walk(str(location), "", suffixes or ("",), {str(self.home)})))

    def hash_files(self, root: Path, stamps: dict[str, Stamp]) -> dict[str, str]:
        cache_file = self.home / "hashes" / f"{digest(str(root))}.json"
        remembered = read_note(cache_file, {})
        settled = time.time_ns() - _CLOCK_TICK_NS
        hashes, learnt = {}, {}
        for name, stamp in stamps.items():
            known = remembered.get(name)
            if known and known[0] == stamp:
                hashes[name] = known[1]
                continue
            hashes[name] = sha256_of(root / name)
            _, _, changed_at = stamp
            # A file that is this new could change again within one tick of a coarse clock.
            if changed_at < settled:
                learnt[name] = [stamp, hashes[name]]
        if learnt:
            write_json(cache_file, remembered | learnt, indent=None)
        return hashes

    def hash_readable(self, root: Path, stamps: dict[str, Stamp]) -> dict[str, str]:
        """For a folder that others are busy in. A file that cannot be read has the hash ""."""
        unreadable = {name for name in stamps if not os.access(root / name, os.R_OK)}
        readable = {name: stamp for name, stamp in stamps.items() if name not in unreadable}
        hashes = self.hash_files(root, readable)
        return {name: hashes.get(name, "") for name in stamps}


def _walk(
    folder: str, prefix: str, suffixes: tuple[str, ...], barred: set[str]
) -> Iterator[tuple[str, Stamp]]:
    """`barred` gains each folder on the way down, so that a loop of links ends."""
    real = os.path.realpath(folder)
    if real in barred:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(CLUTTER)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", suffixes, barred | {real})
        elif entry.name.lower().endswith(suffixes) and (entry.is_file() or entry.is_symlink()):
            yield prefix + entry.name, _stamp(entry.stat())


def _stamp(status: os.stat_result) -> Stamp:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
