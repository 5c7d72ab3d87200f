"""A recipe's project file as a JSON Schema."""

import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any, Literal

from pydantic import Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from ml.engine.base.config import Config
from ml.engine.project.schema import Notice, ProjectFile, Schedule
from ml.engine.recipe.recipe import Recipe, steps_for

_STEP = "The settings of this step."
_SOURCE = "One entry, or a list of entries."


def json_schema(recipe: Recipe) -> dict[str, Any]:
    """For editors: a project file as it is written, which leaves out all that a preset supplies."""
    variants: dict[str, dict[type[Config], None]] = {}
    for options in _choices(recipe.options):
        with suppress(ValueError):
            for step in steps_for(recipe, options):
                variants.setdefault(step.name, {})[step.config] = None
    steps = {name: (reduce(or_, kinds), _STEP) for name, kinds in variants.items()}
    sources = {
        name: (kind | list[kind], _SOURCE)  # type: ignore[valid-type]
        for name, kind in recipe.sources.items()
    }
    usual = {name: field.description for name, field in ProjectFile.model_fields.items()}
    sections = {
        "preset": (Literal[*recipe.presets] if recipe.presets else None, usual["preset"]),
        "sources": (_section("Sources", sources) | None, "Where the data comes from."),
        "options": (recipe.options | None, "Choices that can change which steps there are."),
        "steps": (_section("Steps", steps) | None, "The settings of each step."),
        "schedule": (str | Schedule | None, usual["schedule"]),
        "notify": (Notice | list[Notice] | None, usual["notify"]),
    }
    whole = _section(f"A project of the recipe {recipe.name}", sections, ProjectFile)
    schema = whole.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, **schema, "required": ["recipe"]}


def _section(name: str, keys: Mapping[str, Any], base: type[Config] = Config) -> type[Config]:
    """`keys` has each key's type and its line of help."""
    fields: Any = {key: (kind, Field(description=about)) for key, (kind, about) in keys.items()}
    return create_model(name, __base__=base, **fields)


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
        if typing.get_origin(field.annotation) is Literal:
            for value in typing.get_args(field.annotation):
                yield kind.model_construct(**{name: value})
