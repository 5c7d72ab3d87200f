"""Lists a source's files and hashes them. File times serve only to skip rehashing."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import read_json, sha256_of, write_json
from ml.engine.base.home import home

Stamp = list[int]
"""Size, modification time and change time."""

_CLUTTER = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
_CLOCK_TICK_NS = 2 * 10**9


def list_files(location: Path, suffixes: tuple[str, ...]) -> dict[str, Stamp]:
    """Every file under a folder by its relative name, sorted; for a file, just that file."""
    if location.is_file():
        return {location.name: _stamp(location.stat())}
    return dict(sorted(_walk(str(location), "", suffixes or ("",), frozenset())))


def hash_files(root: Path, stamps: dict[str, Stamp], names: Iterable[str]) -> dict[str, str]:
    cache_file = home() / "hashes" / f"{digest(str(root))}.json"
    remembered = read_json(cache_file, {})
    settled = time.time_ns() - _CLOCK_TICK_NS
    hashes, learnt = {}, {}
    for name in names:
        known = remembered.get(name)
        if known and known[0] == stamps[name]:
            hashes[name] = known[1]
            continue
        hashes[name] = sha256_of(root / name)
        # A file that is this new could change again within one tick of a coarse clock.
        if stamps[name][2] < settled:
            learnt[name] = [stamps[name], hashes[name]]
    if learnt:
        write_json(cache_file, remembered | learnt, indent=None)
    return hashes


def _walk(
    folder: str, prefix: str, suffixes: tuple[str, ...], ancestors: frozenset[str]
) -> Iterator[tuple[str, Stamp]]:
    real = os.path.realpath(folder)
    if real in ancestors or real == str(home()):  # a loop of links, or our own state
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(_CLUTTER)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", suffixes, ancestors | {real})
        elif entry.name.lower().endswith(suffixes) and (entry.is_file() or entry.is_symlink()):
            yield prefix + entry.name, _stamp(entry.stat())


def _stamp(status: os.stat_result) -> Stamp:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
