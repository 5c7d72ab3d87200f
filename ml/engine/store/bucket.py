"""Objects under an `s3://` address, through fsspec.

A server that has answered once is waited for when it goes away. No message names the endpoint or
the credentials, which come from the usual `AWS_*` variables.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ml.engine.base.errors import Failure, InputError, Unavailable, explain
from ml.engine.base.files import replacing

Result = TypeVar("Result")
Item = TypeVar("Item")

PATIENCE = 600  # seconds
_AT_ONCE = 16  # requests
_URL = re.compile(r"s3://([a-z0-9][a-z0-9._-]*)((?:/[^/]+)*)/?")
_CLIENT = {
    "connect_timeout": 5,
    "read_timeout": 30,
    "retries": {"total_max_attempts": 2},
    "max_pool_connections": 2 * _AT_ONCE,
}
_BUSY = re.compile(
    "Throttl|SlowDown|RequestLimitExceeded|RequestTimeout|ConditionalRequestConflict|OperationAborted"
)
"""The codes of refusals that pass by themselves, whichever status they come with."""
_answered: set[str] = set()
"""The buckets that this process has reached."""


class Changed(Exception):
    """An object is not as a conditional write expected it."""


@dataclass(frozen=True)
class Entry:
    size: int
    etag: str


def is_url(place: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", place))


@dataclass(frozen=True)
class Bucket:
    """Names are relative to its prefix. "" is the object at the prefix itself."""

    name: str
    prefix: str
    patience: float = field(default=PATIENCE, compare=False)

    @classmethod
    def at(cls, url: str) -> Bucket:
        """Raises `ValueError`, without repeating an address that may hold a password."""
        parts = _URL.fullmatch(url)
        if parts is None or {".", ".."} & set(parts[2].split("/")):
            raise ValueError(
                "an address should be like s3://bucket/folder. The endpoint and the credentials "
                "go in the AWS_* variables"
            )
        return cls(parts[1], parts[2].strip("/"))

    @property
    def url(self) -> str:
        return f"s3://{self._path('')}"

    @property
    def hasty(self) -> Bucket:
        """For background work, which tries again by itself."""
        return replace(self, patience=0)

    def __truediv__(self, name: str) -> Bucket:
        return replace(self, prefix=self._key(name))

    def list(self) -> dict[str, Entry]:
        start = f"{self._path('')}/"
        found = self._ask(lambda: self._files.find(start.rstrip("/"), detail=True))
        entries = {}
        for path, about in sorted(found.items()):
            if about["type"] == "file" and not path.endswith("/"):
                name = path.removeprefix(start) if path.startswith(start) else ""
                entries[name] = Entry(about["size"], about.get("ETag", ""))
        return entries

    def etag(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return self._ask(lambda: self._call("head_object", name))["ETag"]
        return None

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._ask(lambda: self._files.cat_file(self._path(name)))
        return None

    def write(self, name: str, data: bytes) -> None:
        self._ask(lambda: self._files.pipe_file(self._path(name), data))

    def swap(self, name: str, data: bytes, etag: str | None) -> tuple[str, str | None]:
        """Writes only if the object has that ETag or, with None, is absent.

        Gives the new ETag and, where the bucket keeps versions, the new version.
        """
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            answer = self._ask(lambda: self._call("put_object", name, Body=data, **condition))
        except FileNotFoundError:
            raise Changed from None
        version = answer.get("VersionId")
        return answer["ETag"], None if version == "null" else version

    def delete_version(self, name: str, version: str) -> None:
        self._ask(lambda: self._call("delete_object", name, VersionId=version))

    def delete(self, names: Iterable[str]) -> None:
        self.each(lambda own, name: own._ask(lambda: own._call("delete_object", name)), names)

    def upload(self, name: str, file: Path) -> None:
        self._ask(lambda: self._files.put_file(str(file), self._path(name)))

    def download(self, name: str, file: Path) -> None:
        """Whole or not at all. Raises `FileNotFoundError`."""
        with replacing(file) as sibling:
            self._ask(lambda: self._files.get_file(self._path(name), str(sibling)))

    def upload_all(self, folder: Path, names: Iterable[str]) -> None:
        self.each(lambda own, name: own.upload(name, folder / name), names)

    def download_all(self, folder: Path, names: Iterable[str]) -> None:
        self.each(lambda own, name: own.download(name, folder / name), names)

    def each(self, work: Callable[[Bucket, Item], Result], items: Iterable[Item]) -> Any:
        """A list of the results. Only this thread waits out an outage, so Ctrl-C can end that."""
        waiting = dict(enumerate(items))
        results = {}

        def do(number: int) -> None:
            results[number] = work(self.hasty, waiting[number])
            del waiting[number]

        def do_the_rest() -> None:
            pool = ThreadPoolExecutor(_AT_ONCE)
            try:
                for _ in pool.map(do, [*waiting]):
                    pass
            finally:
                pool.shutdown(cancel_futures=True)

        self.patiently(do_the_rest)
        return [results[number] for number in sorted(results)]

    def patiently(self, work: Callable[[], Result]) -> Result:
        """Does it again for as long as it fails because the server is away."""
        deadline = None
        while True:
            try:
                return work()
            except Exception as error:
                if not _is_outage(error):
                    raise
                if _is_busy(error):
                    self.expect()
            if not self.patience or self.name not in _answered:
                raise self._away() from None
            if deadline is None:
                deadline = time.monotonic() + self.patience
                print(f"s3://{self.name} is busy or away; waiting for it", file=sys.stderr)
            if time.monotonic() > deadline:
                raise self._away() from None
            time.sleep(1)

    def expect(self) -> None:
        """The server is known to be there, so even a first request waits for it."""
        _answered.add(self.name)

    def _ask(self, request: Callable[[], Result]) -> Result:
        try:
            if self.name not in _answered:
                self._greet()
            return self.patiently(request)
        except (FileNotFoundError, Failure):
            raise
        except Exception as error:
            raise self._translated(error) from None

    def _greet(self) -> None:
        """Otherwise a bucket that does not exist would pass for an empty one."""
        # Without its slash, a prefix takes in its neighbours, which a policy may well forbid.
        request = {"Bucket": self.name, "Prefix": self.prefix and f"{self.prefix}/", "MaxKeys": 1}
        try:
            self.patiently(lambda: self._files.call_s3("list_objects_v2", **request))
        except FileNotFoundError:
            raise InputError(f"the bucket s3://{self.name} does not exist") from None
        _answered.add(self.name)

    def _translated(self, error: Exception) -> Exception:
        from botocore.exceptions import NoCredentialsError, PartialCredentialsError

        if isinstance(error, NoCredentialsError | PartialCredentialsError):
            return InputError(
                f"{self.url} needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if (answer := _answer(error)) is None:
            return error
        if answer["ResponseMetadata"]["HTTPStatusCode"] == 412:
            return Changed()
        return InputError(
            f"{self.url} refuses the request ({answer['Error'].get('Code')}). Check the AWS_* "
            "variables, and that they may list, read, write and delete there"
        )

    def _away(self) -> Unavailable:
        return _Away(f"s3://{self.name} does not answer; see AWS_ENDPOINT_URL. No work is lost")

    def _call(self, method: str, name: str, **arguments: Any) -> Any:
        return self._files.call_s3(method, Bucket=self.name, Key=self._key(name), **arguments)

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}".strip("/")

    def _path(self, name: str) -> str:
        return f"{self.name}/{self._key(name)}".rstrip("/")

    @property
    def _files(self) -> Any:
        with _opening:
            settings = _settings()
            if _opened.get("settings") != settings:
                _opened.update(settings=settings, files=_open())
            return _opened["files"]


class _Away(Unavailable):
    pass


_opening = threading.Lock()
_opened: dict[str, Any] = {}


def _settings() -> list[object]:
    """A connection serves one process, for as long as its variables stay the same."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    return [os.getpid(), variables]


def _open() -> Any:
    try:
        from s3fs import S3FileSystem
    except ModuleNotFoundError as error:
        raise explain(error) from None
    files = S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=_CLIENT)
    files.retries = 1
    return files


def _answer(error: BaseException) -> Any:
    """The server's response, if the error or its cause holds one."""
    for each in (error, error.__cause__, error.__context__):
        answer = getattr(each, "response", None)
        if isinstance(answer, dict) and "Error" in answer:
            return answer
    return None


def _is_busy(error: BaseException) -> bool:
    answer = _answer(error)
    return bool(answer and _BUSY.search(answer["Error"].get("Code") or ""))


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, Failure):
        return isinstance(error, _Away)
    from aiohttp import ClientError
    from botocore import exceptions

    if answer := _answer(error):
        status = answer["ResponseMetadata"]["HTTPStatusCode"]
        return _is_busy(error) or status in (408, 429) or (status >= 500 and status != 501)
    kinds = (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        ClientError,
        ConnectionError,
        TimeoutError,
    )
    return any(isinstance(each, kinds) for each in (error, error.__cause__, error.__context__))
