"""The routes of the review page."""

from typing import Any

from flask import Flask, Response, abort, request
from pydantic import BaseModel, FiniteFloat, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from ml.engine import InputError
from ml.reading.parsing import BadRecord, printable
from ml.tables.cells import InvalidTable
from ml.tables.model import TableModel
from pipelines.review.drafts import Draft, Sheet, doubts_of
from pipelines.review.queue import Queue
from pipelines.review.reading import read_box, read_cells
from pipelines.review.workbench import Change, Conflict, Workbench

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LARGEST_REQUEST = 32_000_000  # bytes
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_EXPLAINED = (
    HTTPException,
    ValidationError,
    BadRecord,
    InvalidTable,
    InputError,
    OSError,
    Conflict,
)

Json = dict[str, Any]


class _PageId(BaseConverter):
    regex = r"[0-9a-f]{32}-[1-9][0-9]{0,5}|[0-9a-f]{12}"


class _Drawn(BaseModel):
    sheet: Sheet
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


def make_app(model: TableModel, bench: Workbench, queue: Queue, about: Json) -> Flask:
    """`about` is what the page says of the project."""
    app = Flask(__name__, static_folder="page", static_url_path="")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_LARGEST_REQUEST)
    app.url_map.converters["page"] = _PageId
    app.before_request(_refuse_other_origins)
    app.after_request(_with_headers)
    for kind in _EXPLAINED:
        app.register_error_handler(kind, _explain)
    changes = {"draft": bench.keep_draft, "accept": bench.accept, "withdraw": bench.withdraw}

    @app.get("/")
    def index() -> Response:
        return app.send_static_file("index.html")

    @app.get("/progress")
    def progress() -> Json:
        queue.hear(request.args.get("tab", ""), request.args.get("page", ""))
        folder = printable(str(bench.labels.source))
        return {**about, "use": bench.use, "folder": folder, **queue.progress()}

    @app.get("/lists/<any(waiting, accepted, skipped):which>")
    def listing(which: str) -> Json:
        return queue.listing(which, request.args.get("search", "").lower())

    @app.get("/next")
    def next_page() -> Json:
        return queue.next_for(request.args.get("tab", ""), request.args.get("after", ""))

    @app.get("/pages/<page:page_id>")
    def view(page_id: str) -> Json:
        return bench.view(page_id)

    @app.get("/pages/<page:page_id>/picture")
    def picture(page_id: str) -> Response:
        return Response(bench.picture(page_id), mimetype="image/png")

    @app.get("/pages/<page:page_id>/versions")
    def versions(page_id: str) -> list[Json]:
        return bench.versions(page_id)

    @app.get("/pages/<page:page_id>/workbook")
    def workbook(page_id: str) -> Response:
        from pipelines.review.workbook import workbook_of  # openpyxl is slow to import

        data, lacking = workbook_of(bench, page_id)
        return Response(data, mimetype=_XLSX, headers={"Lacking-Pages": str(len(lacking))})

    @app.post("/pages/<page:page_id>/<any(draft, accept, withdraw):kind>")
    def change(page_id: str, kind: str) -> Json:
        return changes[kind](page_id, Change.model_validate(request.get_json()))

    @app.post("/pages/<page:page_id>/skip")
    def skip(page_id: str) -> Json:
        return bench.skip(page_id)

    @app.post("/pages/<page:page_id>/table")
    def table(page_id: str) -> Json:
        drawn = _Drawn.model_validate(request.get_json())
        with bench.opened(page_id, drawn.sheet) as (page, sheet):
            return read_box(model, page, sheet, drawn.box).model_dump()

    @app.post("/doubts")
    def doubts() -> list[str | None]:
        table = Draft.model_validate(request.get_json()).as_table()
        return list(map(doubts_of(table).get, table.cells))

    @app.post("/pages/<page:page_id>/cells")
    def cells(page_id: str) -> list[list[Json]]:
        with bench.opened(page_id, Sheet.model_validate(request.get_json())) as (page, sheet):
            read = [read_cells(model, page, sheet, draft) for draft in sheet.tables]
        return [[cell.model_dump() for cell in own] for own in read]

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
        place = f"{error.filename}: " if error.filename else ""
        return {"error": printable(f"{place}{error.strerror}")}, 500
    return {"error": printable(str(error))}, 409 if isinstance(error, Conflict) else 400
