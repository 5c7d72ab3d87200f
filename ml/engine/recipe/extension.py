"""A recipe that is made from another by replacing steps and adding some.

Its own steps carry its name into their keys. All others keep theirs, and so their stored work.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic import create_model

from ml.engine.base.config import Config
from ml.engine.recipe.context import Context
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.references import resolve

_MERGED = ("sources", "pinned", "metrics", "presets")


def extended(
    base: Recipe,
    name: str,
    replacements: Sequence[Step],
    additions: Sequence[Step],
    changes: Mapping[str, Any],
) -> Recipe:
    if not (isinstance(name, str) and name):
        raise TypeError('extend takes a name first, as in extend("mine", add=[Step(...)])')
    for given in (replacements, additions):
        if not (isinstance(given, Sequence) and all(isinstance(step, Step) for step in given)):
            raise TypeError("`replace` and `add` each take a list of Steps")
    if "steps" in changes:
        raise TypeError("extend takes steps as `replace` and `add`")
    names = [step.name for step in (*replacements, *additions)]
    if repeated := [step for step in names if names.count(step) > 1]:
        raise ValueError(f"'{repeated[0]}' is given twice")

    def steps(options: Any) -> list[Step]:
        inherited = base.steps(options) if callable(base.steps) else base.steps
        return _changed(inherited, name, replacements, additions)

    fields = dict(changes)
    for field in changes.keys() & _MERGED:
        fields[field] = {**getattr(base, field), **changes[field]}
    fields["requirements"] = (*base.requirements, *changes.get("requirements", ()))
    fields["steps"] = steps if callable(base.steps) else steps(None)
    return replace(base, _extension=name, **fields)


def built_in_loader(recipe: Recipe) -> str | None:
    """The built-in recipe that it comes from, if its models need no code but that one's."""
    base = recipe._built_in
    if base is None or (recipe.load, recipe.predict) != (base.load, base.predict):
        return None
    return base.name


def key_parts(recipe: Recipe, step: Step) -> dict[str, Any]:
    """What tells a step from the one of that name in the recipe that was extended."""
    parts: dict[str, Any] = {}
    if step._extension:
        parts["extension"] = step._extension
    if step.name == "model" and recipe._extension and not built_in_loader(recipe):
        parts["loaded_by"] = recipe._extension  # a model's folder names its recipe
    older = step._replaces
    while older:
        parts.setdefault("replaces", []).append([older._extension, older.version])
        older = older._replaces
    return parts


def replaced_by(step: Step) -> Callable[[Config, Context], Any] | None:
    """What `Context.run_replaced` calls."""
    return partial(_run, step._replaces) if step._replaces else None


def _run(step: Step, config: Config, context: Context) -> Any:
    # Only its own settings: it may save them, for a reader that refuses unknown ones.
    own = step.config(**{name: getattr(config, name) for name in step.config.model_fields})
    return resolve(step.run)(own, replace(context, _replaced=replaced_by(step)))


def _changed(
    inherited: Sequence[Step], name: str, replacements: Sequence[Step], additions: Sequence[Step]
) -> list[Step]:
    steps = {step.name: step for step in inherited}
    for step in replacements:
        if step.name not in steps:
            raise ValueError(
                f"there is no step '{step.name}' to replace; there are {', '.join(steps)}"
            )
        steps[step.name] = _in_place_of(steps[step.name], replace(step, _extension=name))
    for step in additions:
        if step.name in steps:
            raise ValueError(f"there is a step '{step.name}' already; give yours under `replace`")
        steps[step.name] = replace(step, _extension=name)
    return _in_order_of_work(steps)


def _in_place_of(old: Step, new: Step) -> Step:
    return replace(
        new,
        config=_with_settings_of(old.config, new.config),
        inputs=_joined(old.inputs, new.inputs),
        options=_joined(old.options, new.options),
        checks=_joined(old.checks, new.checks),
        description=new.description or old.description,
        trains=old.trains or new.trains,
        distributed=old.distributed or new.distributed,
        seeded=old.seeded or new.seeded,
        by_content=old.by_content or new.by_content,
        when=new.when or old.when,
        _reads_only=old._reads_only,
        _replaces=old,
    )


def _joined(old: Sequence[str], new: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*old, *new]))


@cache
def _with_settings_of(old: type[Config], new: type[Config]) -> type[Config]:
    """The presets still set the old step's settings."""
    if issubclass(new, old):
        return new
    if issubclass(old, new):
        return old
    return create_model(new.__name__, __base__=(new, old))


def _in_order_of_work(steps: Mapping[str, Step]) -> list[Step]:
    """As they are listed, except that a step moves ahead of the first one that reads it."""
    ordered: dict[str, Step] = {}

    def place(name: str, readers: Sequence[str]) -> None:
        if name in readers:
            circle = [*readers[readers.index(name) :], name]
            raise ValueError(f"these steps read each other: {' reads '.join(circle)}")
        if name in steps and name not in ordered:
            for needed in steps[name].inputs:
                place(needed, [*readers, name])
            ordered[name] = steps[name]

    for name in steps:
        place(name, [])
    return list(ordered.values())
