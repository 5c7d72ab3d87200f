"""The routes. They read a body and pass it on: all that looks inside one runs in a worker."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from pipelines.serving.guards import Queue, access_rule
from pipelines.serving.messages import Extract, Flags, Predict, Reply, refusal
from pipelines.serving.metrics import Measuring, registry_of
from pipelines.serving.pool import Pool

_BYTES = {"type": "string", "format": "binary"}
_FORM = {
    "file": _BYTES | {"description": "A PDF, a TIFF or a page's image."},
    "schema": _BYTES | {"description": "In place of the parameter."},
    "password": {
        "type": "string",
        "format": "password",
        "default": "",
        "description": "The PDF's.",
    },
}
_DOCUMENT = {
    "multipart/form-data": {
        "schema": {"type": "object", "properties": _FORM, "required": ["file"]}
    },
    "application/octet-stream": {"schema": _BYTES},
}
_Number = Annotated[
    int | None, Field(description="In the registry; null for a model from elsewhere.")
]


class Health(BaseModel):
    model: str
    version: _Number
    problem: str = Field(
        "", description="Only while the alias cannot be followed, or workers fail."
    )


class Inputs(BaseModel):
    inputs: list[Any] = Field(
        description="Records, or values of a model's only column. For tables, images in base64.",
        examples=[[{"column": "value"}]],
    )


class Predictions(BaseModel):
    predictions: list[Any] = Field(description="One for each input.")
    version: _Number


class Tables(BaseModel):
    model: str
    tables: list[dict[str, Any]] = Field(description="As `trainwright extract --format json`.")
    version: _Number


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")


_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"model": Refusal, "description": "The request is too large."},
    422: {"model": Refusal, "description": "The input is bad, or goes past a limit."},
    503: {"model": Refusal, "description": "The queue is full. Try again."},
}


def make_app(
    name: str, pool: Pool, problem: Callable[[], str | None], token: str | None
) -> FastAPI:
    queue = Queue(pool.size)
    registry = registry_of(pool, queue, problem)
    routes = APIRouter(dependencies=[Depends(access_rule(token))])

    @routes.get("/health", response_model_exclude_unset=True)
    async def health(response: Response) -> Health:
        """What serves. The status is 200 for as long as requests can be answered."""
        response.status_code = 503 if pool.is_down else 200
        wrong = {"problem": cause} if (cause := problem()) else {}
        return Health(model=name, version=pool.version.number, **wrong)

    @routes.post(
        "/predict",
        response_model=Predictions,
        responses=_REFUSALS,
        openapi_extra=_takes({"application/json": {"schema": Inputs.model_json_schema()}}),
    )
    async def predict(request: Request) -> Response:
        """The model's result for each input."""
        with queue.admitted(request) as admitted:
            task = Predict(await admitted.body())
            return _response(await pool.answer(task, request.is_disconnected))

    @routes.post(
        "/extract", response_model=Tables, responses=_REFUSALS, openapi_extra=_takes(_DOCUMENT)
    )
    async def extract(request: Request, flags: Annotated[Flags, Query()]) -> Response:
        """All tables of a document. It needs a table model."""
        with queue.admitted(request) as admitted:
            task = await _document_in(admitted, flags)
            return _response(await pool.answer(task, request.is_disconnected))

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    app = FastAPIOffline(
        title="Trainwright",
        version=version("trainwright"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # it would ask a site elsewhere
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={RequestValidationError: _explain, ClientDisconnect: _let_go},
    )
    app.include_router(routes)
    app.add_middleware(Measuring, registry=registry)
    return app


def _takes(content: dict[str, Any]) -> dict[str, Any]:
    """For the docs alone. FastAPI would read a declared body before any guard has a say."""
    return {"requestBody": {"required": True, "content": content}}


async def _document_in(request: Request, flags: Flags) -> Extract:
    schema = flags.schema_text.encode() if flags.schema_text else None
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Extract(await request.body(), "document", flags, schema)
    async with request.form(max_files=len(_FORM), max_fields=len(_FORM)) as form:
        file = form.get("file")
        if file is None or isinstance(file, str):
            raise HTTPException(422, "upload the document as the form field `file`, or as the body")
        if form.keys() - _FORM.keys() or len(form.multi_items()) > len(form):
            raise HTTPException(422, f"a form has one each of {', '.join(_FORM)}, and no more")
        parts = {
            name: part.encode() if isinstance(part, str) else await part.read()
            for name, part in form.items()
        }
    password = parts.get("password", b"").decode(errors="replace") or None
    name = file.filename or "document"
    return Extract(parts["file"], name, flags, parts.get("schema") or schema, password)


def _response(reply: Reply) -> Response:
    return Response(reply.content, reply.status, reply.headers, reply.media_type)


async def _explain(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    known = f"is none of {', '.join(own.alias or n for n, own in Flags.model_fields.items())}"
    problem = known if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Input ")
    return _response(refusal(422, f"the parameter '{first['loc'][1]:.60}' {problem}"))


async def _let_go(*_: object) -> Response:
    return _response(refusal(499, "the client has gone"))
