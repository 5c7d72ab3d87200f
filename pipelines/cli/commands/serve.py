"""`trainwright serve`."""

from functools import partial

from pipelines.cli.console.terminal import Terminal
from pipelines.serving.server import serve


def serve_model(model: str, host: str, port: int) -> None:
    terminal = Terminal()
    serve(model, host, port, partial(terminal.say, "serve"), partial(terminal.warn, "serve"))
