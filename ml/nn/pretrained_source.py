"""A source that names a model in Hugging Face's layout. Importing it imports no heavy library."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from ml.engine import Source
from ml.engine.base.file_names import STEP_RECORD

ORIGIN = "origin.txt"
"""In a copy of such a model: its name and commit on the hub, or a digest of its folder."""


def same_origin(first: Path, second: Path) -> bool:
    return (first / ORIGIN).read_bytes() == (second / ORIGIN).read_bytes()


def copy_pretrained(folder: Path, to: Path, *without: str) -> None:
    """From the step that holds it, into a model."""
    shutil.copytree(folder, to, ignore=shutil.ignore_patterns(".*", STEP_RECORD, *without))


class PretrainedSource(Source):
    hub: str | None = None
    """The name of a model on the Hugging Face hub."""
    revision: str | None = None
    """The branch, tag or commit of that model on the hub."""
    untrained: Literal[True] | None = None
    """Use a tiny random model, which needs no download."""

    suffixes: ClassVar[tuple[str, ...]] = (
        *(".json", ".txt", ".model", ".jinja"),
        *(".safetensors", ".bin"),
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if [self.path, self.hub, self.untrained].count(None) != 2:
            raise ValueError("a pretrained model has one of `hub`, `path` and `untrained`")
        if self.revision and not self.hub:
            raise ValueError("`revision` goes with `hub`")
        return self

    def problem(self, files: Sequence[str]) -> str | None:
        return None if "config.json" in files else "has no config.json, so it is no model folder"
