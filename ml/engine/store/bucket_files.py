"""A source in a bucket. An object is downloaded to be hashed only when its ETag is new."""

import errno
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ml.engine.base.config import digest
from ml.engine.base.files import sha256_of
from ml.engine.store.bucket import Bucket
from ml.engine.store.listing import CLUTTER, Scanner, Stamp
from ml.engine.store.store import Store

_NOTES = "_hashes"


@dataclass(frozen=True)
class BucketFiles:
    bucket: Bucket
    """The source: a folder of objects, or one object."""
    store: Store
    """It remembers the hashes, so that they outlive this machine's disk."""
    scanner: Scanner

    @property
    def root(self) -> Path:
        """Where its files are put for a step to read."""
        own = self.scanner.home / "sources" / digest(self.bucket.url)[:6]
        return own / self.bucket.name / self.bucket.prefix

    def list_files(self, suffixes: tuple[str, ...]) -> dict[str, Stamp]:
        listed = self.bucket.list()
        if "" in listed and len(listed) == 1:
            return {self._own_name: _stamp(listed[""].size, listed[""].etag)}
        return {
            name: _stamp(entry.size, entry.etag)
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

        def download(bucket: Bucket, name: str) -> None:
            with suppress(FileNotFoundError):
                self._download(bucket, name)

        self.bucket.each(download, [n for n, sha in hashes.items() if at_hand.get(n) != sha])

    def _download(self, bucket: Bucket, name: str) -> str:
        is_itself = name == self._own_name and bucket.etag(name) is None
        try:
            bucket.download("" if is_itself else name, self.root / name)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "it has gone", f"{bucket.url}/{name}") from None
        return sha256_of(self.root / name)

    @property
    def _own_name(self) -> str:
        return self.bucket.prefix.rpartition("/")[2]


def _stamp(size: int, etag: str) -> Stamp:
    return [size, int(digest(etag), 16)]
