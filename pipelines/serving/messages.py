"""What the server asks of a worker, and what it gets back. No task names a client's file."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ml.engine.serving.following import Version


class Flags(BaseModel):
    """Those of `trainwright extract`."""

    model_config = ConfigDict(extra="forbid")

    format: list[str] = Field(
        [],
        description="json (default), csv, html, md, xlsx, parquet or png. "
        "The last two, or several, come as a ZIP file.",
    )
    pages: str | None = Field(None, description="Only these pages, as in 1-3,7.")
    no_join: bool = Field(False, description="Leave a table that runs on over pages in pieces.")
    text: str = Field("auto", description="Whose text: auto, pdf, model or ocr.")
    title: str | None = Field(
        None, description="Only tables whose title, section or header matches this pattern."
    )
    area: list[str] = Field([], description="Read this box as a table: [PAGE:]X0,Y0,X1,Y1.")
    schema_text: str | None = Field(
        None,
        alias="schema",
        description="Make one table of all that have these columns: a schema's text, never a "
        "file's name. The format is then xlsx (default), csv or parquet.",
    )

    @model_validator(mode="before")
    @classmethod
    def _as_on_the_command_line(cls, given: dict[str, Any]) -> dict[str, Any]:
        """`no-join` is `no_join`, and needs no value."""
        flags = {name: value for name, value in given.items() if name != "no-join"}
        no_join = given.get("no-join", given.get("no_join", False))
        return flags | {"no_join": no_join == "" or no_join}


@dataclass(frozen=True)
class Predict:
    body: bytes
    """As it came: parsing is work too, and belongs under a worker's limits."""


@dataclass(frozen=True)
class Extract:
    document: bytes
    name: str
    flags: Flags
    schema: bytes | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Load:
    version: Version
    is_trial: bool = False
    recent: Predict | None = None
    """For the trial: a request that the version before it answered."""


@dataclass(frozen=True)
class Loaded:
    on_a_gpu: bool
    takes_batches: bool
    """Whether the inputs of several requests may go through the model together."""


@dataclass(frozen=True)
class Reply:
    content: bytes
    status: int = 200
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)


def refusal(status: int, cause: object) -> Reply:
    """In the form of FastAPI's own."""
    return Reply(json.dumps({"detail": str(cause)}).encode(), status)
