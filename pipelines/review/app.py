"""The routes of the review page."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from flask import Flask, Response, abort, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from ml.engine import InputError
from ml.reading.parsing import BadRecord, printable
from ml.tables.cells import InvalidTable
from ml.tables.exports.pictures import as_png
from ml.tables.interpret.meaning import DOUBTFUL
from ml.tables.model import TableModel
from ml.tables.pages.crop import Crop
from ml.tables.pixels.images import window_of
from pipelines.review.drafts import Draft, draft_of
from pipelines.review.labels import Labels
from pipelines.review.queue import Item
from pipelines.review.scenes import Scene, read_cells, read_table

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LARGEST_REQUEST = 32_000_000  # bytes


def make_app(
    model: TableModel, items: Sequence[Item], labels: Labels, about: str, password: str | None
) -> Flask:
    """`about` says what the accepted tables are for."""
    app = Flask(__name__, static_folder="page", static_url_path="")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_LARGEST_REQUEST)
    app.before_request(_refuse_other_origins)
    app.after_request(_with_headers)
    for kind in (HTTPException, ValidationError, BadRecord, InvalidTable, InputError, OSError):
        app.register_error_handler(kind, _explain)
    by_id = {item.id: item for item in items}
    one_at_a_time = threading.Lock()

    @lru_cache(3)
    def opened(scene: Scene) -> Crop:
        return scene.open(password)

    def item_of(name: str) -> Item:
        return by_id.get(name) or abort(404, "there is no such table; reload the page")

    def posted() -> Draft:
        return Draft.model_validate(request.get_json())

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/tables")
    def queue() -> dict[str, Any]:
        listed = [{"id": i.id, "title": i.title, "accepted": i.id in labels.saved} for i in items]
        return {"tables": listed, "about": about, "folder": printable(str(labels.folder))}

    @app.get("/tables/<name>")
    def table(name: str) -> dict[str, Any]:
        item = item_of(name)
        return {"size": item.size, "draft": draft_of(item.table, item.box)}

    @app.get("/tables/<name>/picture")
    def picture(name: str) -> Response:
        with one_at_a_time:
            return Response(as_png(opened(item_of(name).scene).image), mimetype="image/png")

    @app.post("/tables/<name>/grid")
    def grid(name: str) -> dict[str, Any]:
        with one_at_a_time:
            scene = opened(item_of(name).scene)
            box = window_of(posted().box, scene.image)
            return draft_of(read_table(model, scene, box), box)

    @app.post("/tables/<name>/text")
    def text(name: str) -> list[dict[str, Any]]:
        draft = posted()
        with one_at_a_time:
            cells = read_cells(model, opened(item_of(name).scene), draft.box, draft.as_table())
        doubt = "The model is unsure of its text."
        return [
            {
                "text": c.text,
                "marks": c.marks,
                "doubt": doubt if c.text and (c.confidence or 0) < DOUBTFUL else None,
            }
            for c in cells
        ]

    @app.put("/tables/<name>/label")
    def accept(name: str) -> dict[str, Any]:
        item = item_of(name)
        with one_at_a_time:
            labels.save(item, opened(item.scene).image, posted())
        return {}

    @app.delete("/tables/<name>/label")
    def withdraw(name: str) -> dict[str, Any]:
        with one_at_a_time:
            labels.withdraw(item_of(name))
        return {}

    return app


def _refuse_other_origins() -> None:
    """A link from elsewhere may open the page itself, which holds no data."""
    is_own = request.origin in (None, request.host_url.rstrip("/"))
    is_own &= request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
    if not is_own and (request.method, request.path) != ("GET", "/"):
        abort(403, "only the review page itself may ask")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _explain(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        return {"error": str(error.description)}, error.code or 500
    if isinstance(error, ValidationError):
        return {"error": error.errors()[0]["msg"].removeprefix("Value error, ")}, 400
    if isinstance(error, OSError):
        return {"error": printable(f"{error.filename}: {error.strerror}")}, 500
    return {"error": printable(str(error))}, 400
