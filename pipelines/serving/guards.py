"""Who may ask, and how much. A request is refused before its body is read, where that can be."""

import asyncio
import ipaddress
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import Message

TOKEN_VARIABLE = "TRAINWRIGHT_SERVE_TOKEN"
MAX_REQUEST_BYTES = 200_000_000
MAX_WAITING = 64
"""Requests, besides those that have a worker."""
MAX_QUEUED_BYTES = 1_000_000_000
MAX_SILENT_SECONDS = 60
"""In the middle of an upload."""


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def access_rule(token: str | None) -> Callable[..., Awaitable[None]]:
    """A dependency of every route that has data."""

    async def has_the_token(
        given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
    ) -> None:
        if not (token and secrets.compare_digest(given.credentials.encode("latin-1"), expected)):
            raise HTTPException(401, "the token is wrong", {"WWW-Authenticate": "Bearer"})

    async def is_from_this_machine(request: Request) -> None:
        """A web page can send to loopback too, or have its own name point there."""
        own = f"http://{request.headers.get('host')}"
        if not is_loopback(request.url.hostname) or request.headers.get("origin", own) != own:
            raise HTTPException(
                403, f"other hosts and web pages may ask only with {TOKEN_VARIABLE}"
            )

    expected = (token or "").encode()
    return has_the_token if token else is_from_this_machine


class Queue:
    """All requests from their first byte to their answer, so that it bounds the server's memory."""

    def __init__(self, workers: int) -> None:
        self.requests = 0
        self._most = workers + MAX_WAITING
        self._bytes = 0

    @contextmanager
    def admitted(self, request: Request) -> Iterator[Request]:
        """Gives the request to read the body from, which also holds one of no stated length."""
        size = 0

        async def receive() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(MAX_SILENT_SECONDS):
                    message = await request.receive()
            except TimeoutError:
                raise HTTPException(408, f"nothing came for {MAX_SILENT_SECONDS} s") from None
            more = len(message.get("body", b""))
            self._require_room(size + more, more)
            size += more
            self._bytes += more
            return message

        stated = int(request.headers.get("content-length", 0))
        self._require_room(stated, stated, is_new=True)
        self.requests += 1
        try:
            yield Request(request.scope, receive)
        finally:
            self.requests -= 1
            self._bytes -= size

    def _require_room(self, size: int, more: int, is_new: bool = False) -> None:
        if size > MAX_REQUEST_BYTES:
            raise HTTPException(413, f"it is larger than the limit of {MAX_REQUEST_BYTES:,} bytes")
        if self.requests + is_new > self._most or self._bytes + more > MAX_QUEUED_BYTES:
            raise HTTPException(503, "the queue is full; try again", {"Retry-After": "1"})
