"""A source's files and their hashes, on a disk or in a bucket. Times serve only to skip hashing."""

import errno
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import read_note, sha256_of, write_json
from ml.engine.store.bucket import Bucket
from ml.engine.store.other_clouds import Container
from ml.engine.store.store import Store

Stamp = list[int]
"""Changes whenever a file does. On a disk: its size, modification time and change time."""

CLUTTER = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
SOURCE_COPIES = "sources"
"""The folder in the home that holds files from buckets."""
_CLOCK_TICK_NS = 2 * 10**9
_NOTES = "_hashes"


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


@dataclass(frozen=True)
class BucketFiles:
    """An object is downloaded to be hashed only when its ETag is new."""

    bucket: Bucket | Container
    """The source: a folder of objects, or one object."""
    store: Store
    """It remembers the hashes, so that they outlive this machine's disk."""
    scanner: Scanner

    @property
    def root(self) -> Path:
        """Where its files are put for a step to read."""
        own = self.scanner.home / SOURCE_COPIES / digest(self.bucket.url)[:6]
        return own / self.bucket.name / self.bucket.prefix

    def list_files(self, suffixes: tuple[str, ...]) -> dict[str, Stamp]:
        listed = self.bucket.list()
        if "" in listed and len(listed) == 1:
            return {self._own_name: _object_stamp(listed[""].size, listed[""].etag)}
        return {
            name: _object_stamp(entry.size, entry.etag)
            for name, entry in listed.items()
            if name.lower().endswith(suffixes or ("",))
            and all(part and not part.startswith(CLUTTER) for part in name.split("/"))
        }

    def hash_files(self, stamps: dict[str, Stamp]) -> dict[str, str]:
        """Raises `FileNotFoundError` for one that has gone since it was listed."""
        note = f"{digest(self.bucket.url)}.json"
        known = self.store.read_note(_NOTES, note, {})
        new = [name for name, stamp in stamps.items() if known.get(name, [None])[0] != stamp]
        if new:
            hashes = self.bucket.each(self._download, new)
            learnt = {name: [stamps[name], sha] for name, sha in zip(new, hashes, strict=True)}
            # One that was replaced meanwhile must not be remembered under its old ETag.
            now = self.list_files(())
            settled = {name: own for name, own in learnt.items() if now.get(name) == own[0]}
            self.store.write_note(_NOTES, note, known | settled)
            known |= learnt
        return {name: known[name][1] for name in stamps}

    def fetch(self, hashes: Mapping[str, str]) -> None:
        """A file that has changed or gone is left for its reader to report."""
        here = self.scanner.list_files(self.root, ()) if self.root.is_dir() else {}
        at_hand = self.scanner.hash_files(self.root, {n: here[n] for n in hashes if n in here})

        def download(bucket: Bucket | Container, name: str) -> None:
            with suppress(FileNotFoundError):
                self._download(bucket, name)

        self.bucket.each(download, [n for n, sha in hashes.items() if at_hand.get(n) != sha])

    def _download(self, bucket: Bucket | Container, name: str) -> str:
        is_itself = name == self._own_name and bucket.etag(name) is None
        try:
            bucket.download("" if is_itself else name, self.root / name)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "it has gone", f"{bucket.url}/{name}") from None
        return sha256_of(self.root / name)

    @property
    def _own_name(self) -> str:
        return self.bucket.prefix.rpartition("/")[2]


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


def _object_stamp(size: int, etag: str) -> Stamp:
    return [size, int(digest(etag), 16)]
