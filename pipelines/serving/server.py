"""Puts the parts together, and runs them until a stop signal. Requests in progress then finish."""

import asyncio
import gc
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext, suppress
from tempfile import TemporaryDirectory

import uvicorn

from ml.engine.base.errors import ProjectError
from ml.engine.project.state import State
from ml.engine.serving.following import Alias, Version, find_version
from ml.engine.store.leases import Protect, lease
from pipelines.serving.answers import Answers
from pipelines.serving.app import make_app
from pipelines.serving.follower import Follower
from pipelines.serving.guards import TOKEN_VARIABLE, is_loopback
from pipelines.serving.pool import Pool

_SECONDS_TO_FINISH = 30
_SECONDS_KEPT_ALIVE = 75  # longer than a proxy's 60, or it may send on a connection as it closes

Say = Callable[[str], None]


def serve(model: str, host: str, port: int, say: Say, warn: Say) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or is_loopback(host)):
        raise ProjectError(
            f"other machines can reach {host or 'that address'}, so set {TOKEN_VARIABLE} to a "
            "long secret. Clients then send it as `Authorization: Bearer ...`"
        )
    state = State.from_environment()
    version, alias = find_version(model, state)
    if alias and not version.number:
        warn(f"{alias.project} has no champion yet, so the model that it starts from serves")
    # The commands collect garbage rarely, and here a request's body could be part of it.
    gc.freeze()
    gc.set_threshold(700)
    # A worker that replaces another loads the model again, so `gc` has to leave it.
    kept = lease(state.store) if alias or version.number else nullcontext(lambda _: None)
    with _listen(host, port) as listener, TemporaryDirectory() as scratch, kept as protect:
        protect([version.address])
        pool = Pool(Answers(model, scratch), version)
        with suppress(KeyboardInterrupt):
            asyncio.run(_run(model, pool, alias, protect, listener, token, say, warn))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise ProjectError(f"{host}, port {port}: {cause}; see --host and --port") from None
    # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(
    name: str,
    pool: Pool,
    alias: Alias | None,
    protect: Protect,
    listener: socket.socket,
    token: str | None,
    say: Say,
    warn: Say,
) -> None:
    loop = asyncio.get_running_loop()

    def switch(version: Version) -> None:
        protect([version.address])
        asyncio.run_coroutine_threadsafe(pool.switch(version), loop).result()

    def problem() -> str | None:
        return pool.problem or (follower.problem if follower else None)

    follower = Follower(alias, pool.version.number, switch, say, warn) if alias else None
    with closing(pool), ExitStack() as stack:
        await pool.start()
        if follower:
            follower.start()
            stack.callback(follower.stop)
        config = uvicorn.Config(
            make_app(name, pool, problem, token),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            timeout_keep_alive=_SECONDS_KEPT_ALIVE,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        host, port, *_ = listener.getsockname()
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        what = f"version {pool.version.number} of {name}" if pool.version.number else name
        say(f"{what} serves at {address}, with docs at {address}/docs. Ctrl-C stops it")
        await uvicorn.Server(config).serve([listener])
