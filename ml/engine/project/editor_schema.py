"""A recipe's project file as a JSON Schema."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from ml.engine.base.config import Config
from ml.engine.project.schema import ProjectFile, Schedule
from ml.engine.recipe.recipe import Recipe, steps_for


def json_schema(recipe: Recipe) -> dict[str, Any]:
    """For editors: a project file as it is written, which leaves out all that a preset supplies."""
    variants: dict[str, dict[type[Config], None]] = {}
    for options in _choices(recipe.options):
        with suppress(ValueError):
            for step in steps_for(recipe, options):
                variants.setdefault(step.name, {})[step.config] = None
    steps: dict[str, Any] = {name: (reduce(or_, kinds), ...) for name, kinds in variants.items()}
    sources: dict[str, Any] = {
        name: (kind | list[kind], ...)  # type: ignore[valid-type]
        for name, kind in recipe.sources.items()
    }
    presets: Any = Literal[*recipe.presets] if recipe.presets else None
    sections: dict[str, Any] = {
        "preset": (presets, ...),
        "sources": (create_model("Sources", __base__=Config, **sources) | None, ...),
        "options": (recipe.options | None, ...),
        "steps": (create_model("Steps", __base__=Config, **steps) | None, ...),
        "schedule": (str | Schedule | None, ...),
    }
    whole = create_model(f"A project of the recipe {recipe.name}", __base__=ProjectFile, **sections)
    schema = whole.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, **schema, "required": ["recipe"]}


class _ForEditors(GenerateJsonSchema):
    def field_is_required(self, *_: Any, **__: Any) -> bool:
        return False

    def field_title_should_be_set(self, _: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Without the default, which a preset may replace."""
        return self.generate_inner(schema["schema"])

    def get_defs_ref(self, core_mode_ref: Any) -> Any:
        """Classes of one name get numbers, and not their private module paths."""
        names = self.__dict__.setdefault("_names", {})
        name = core_mode_ref[0].partition(":")[0].rpartition(".")[2]
        rivals = names.setdefault(name, {})
        number = rivals.setdefault(core_mode_ref[0], len(rivals) + 1)
        plain: Any = name if number == 1 else f"{name}{number}"
        return super().get_defs_ref((plain, core_mode_ref[1]))


def _choices(kind: type[Config]) -> Iterator[Config]:
    """The default options, and then each other value of each option that is a choice."""
    yield kind.model_construct()
    for name, field in kind.model_fields.items():
        is_choice = typing.get_origin(field.annotation) is Literal
        for value in typing.get_args(field.annotation) if is_choice else ():
            yield kind.model_construct(**{name: value})
