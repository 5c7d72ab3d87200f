"""A source under a `gs://` or `az://` address, which fsspec reads with its usual credentials."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ml.engine.base.errors import ProjectError, without_credentials
from ml.engine.base.files import replacing
from ml.engine.store.bucket import Bucket, Entry

_PACKAGES = {"gs": "gcsfs", "az": "adlfs"}
_URL = re.compile(r"(gs|az)://([a-z0-9][a-z0-9._-]*)((?:/[^/?]+)*)/?")
_AT_ONCE = 16  # requests


def source_at(url: str) -> Bucket | Container:
    """Raises `ValueError`, without repeating an address that may hold a secret."""
    if url.startswith("s3:"):
        return Bucket.at(url)
    parts = _URL.fullmatch(url)
    if parts is None or {".", ".."} & set(parts[3].split("/")):
        raise ValueError(
            "an address should be like s3://bucket/folder, gs://bucket/folder or "
            "az://container/folder, and hold no credentials"
        )
    return Container(parts[1], parts[2], parts[3].strip("/"))


@dataclass(frozen=True)
class Container:
    """It is read as a `Bucket` is. "" is the object at the prefix itself."""

    protocol: str
    name: str
    prefix: str

    @property
    def url(self) -> str:
        return f"{self.protocol}://{self._path('')}"

    def list(self) -> dict[str, Entry]:
        start = self._path("")
        try:
            with self._explained():
                self._files.invalidate_cache()
                if (own := self._files.info(start))["type"] == "file":
                    return {"": _entry(own)}
                found = self._files.find(start, detail=True)
        except FileNotFoundError:
            raise ProjectError(f"{self.url} does not exist") from None
        return {
            path.removeprefix(f"{start}/"): _entry(about)
            for path, about in sorted(found.items())
            if path.startswith(f"{start}/") and about["type"] == "file" and not path.endswith("/")
        }

    def etag(self, name: str) -> str | None:
        entry = self.list().get(name)
        return entry.etag if entry else None

    def download(self, name: str, file: Path) -> None:
        """Whole or not at all. Raises `FileNotFoundError`."""
        with replacing(file) as sibling, self._explained():
            self._files.get_file(self._path(name), str(sibling))

    def each(self, work: Callable[[Any, str], Any], names: Iterable[str]) -> Any:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(partial(work, self), names))

    @cached_property
    def _files(self) -> Any:
        import fsspec  # a small install lacks it

        return fsspec.filesystem(self.protocol)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise ProjectError(
                f"{self.url} needs: pip install {_PACKAGES[self.protocol]}"
            ) from None
        except FileNotFoundError:
            raise
        except Exception as error:  # each library has its own kinds
            cause = re.sub(r"\?\S+", "", without_credentials(str(error))).partition("\n")[0]
            raise ProjectError(f"{self.url} cannot be read: {cause}") from None

    def _path(self, name: str) -> str:
        return "/".join(filter(None, (self.name, self.prefix, name)))


def _entry(about: dict[str, Any]) -> Entry:
    return Entry(about["size"], str(about["etag"]))
