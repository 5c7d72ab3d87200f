"""Images with their captions: `x.txt` beside `x.png`, in a folder or in a WebDataset shard.

A shard is read from front to back, one sample at a time, and is never unpacked.
"""

import tarfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath

from ml.engine import InputError, SourceFiles
from ml.reading.parsing import BadRecord, Notes, decode_text, require_text
from ml.reading.values import as_text
from ml.recipes.flow.settings import CAPTION, PICTURES, SHARDS

_LARGEST_MEMBER = 500_000_000  # bytes


@dataclass(frozen=True)
class Captioned:
    file: str
    """The image or its shard, in the source."""
    name: str
    """Of the image, within its shard if it has one."""
    read: Callable[[], bytes]
    read_caption: Callable[[], bytes] | None

    def caption(self, notes: Notes) -> str:
        if self.read_caption is None:
            raise BadRecord(f"it has no caption, which is a {CAPTION} file of the same name")
        data = self.read_caption()
        # To guess an encoding takes longer than to decode the image.
        is_plain = data.isascii() and data.decode().strip().isprintable()
        text = data.decode() if is_plain else require_text(decode_text(data, notes))
        if not (text := caption_of(text)):
            raise BadRecord("its caption is empty")
        return text


def caption_of(value: object) -> str:
    return " ".join(as_text(value, "caption").split())


def find_captioned(entry: SourceFiles) -> Iterator[Captioned]:
    loose: dict[PurePosixPath, dict[str, Callable[[], bytes]]] = defaultdict(dict)
    for name in entry.hashes:
        if name.lower().endswith(SHARDS):
            yield from _in_shard(entry, name)
        else:
            stem = PurePosixPath(name).with_suffix("")
            stem = stem.with_suffix("") if stem.suffix.lower() in PICTURES else stem  # x.png.txt
            loose[stem][name] = partial(entry.read, name)
    for files in loose.values():
        yield from _paired(files, None)


def _paired(files: Mapping[str, Callable[[], bytes]], shard: str | None) -> Iterator[Captioned]:
    caption = next((read for name, read in files.items() if name.lower().endswith(CAPTION)), None)
    for name, read in files.items():
        if name.lower().endswith(PICTURES):
            yield Captioned(shard or name, f"{shard}/{name}" if shard else name, read, caption)


def _in_shard(entry: SourceFiles, name: str) -> Iterator[Captioned]:
    """The files of a sample follow each other, and are named alike up to their first dot."""

    def key(member: tarfile.TarInfo) -> PurePosixPath:
        path = PurePosixPath(member.name)
        return path.with_name(path.name.partition(".")[0])

    def held(member: tarfile.TarInfo) -> Callable[[], bytes]:
        if member.size > _LARGEST_MEMBER:
            raise tarfile.ReadError(f"{member.name} has more than {_LARGEST_MEMBER:,} bytes")
        file = shard.extractfile(member)
        assert file
        data = file.read()
        return lambda: data

    try:
        with entry.open(name) as file, tarfile.open(fileobj=file, mode="r|*") as shard:
            for _, members in groupby(filter(_is_wanted, shard), key):
                yield from _paired({member.name: held(member) for member in members}, name)
            # tarfile stops without a word at a header that is torn.
            if not shard.fileobj or shard.fileobj.read(tarfile.BLOCKSIZE) != bytes(
                tarfile.BLOCKSIZE
            ):
                raise tarfile.ReadError("it is cut short or damaged")
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{entry.root / name} cannot be read as a shard: {error}") from None


def _is_wanted(member: tarfile.TarInfo) -> bool:
    name = PurePosixPath(member.name).name.lower()
    return member.isfile() and name.endswith((*PICTURES, CAPTION)) and not name.startswith(".")
