"""A step of a recipe, and a recipe's steps with some replaced and some added."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import create_model

from ml.engine.base.config import Config

Function = str | Callable[..., Any]
"""A function, or its name as `module:function`, which spares planning the import."""


@dataclass(frozen=True)
class Step:
    """A function from its config and a `Context` to metrics. It runs once for each key."""

    name: str
    run: Function
    config: type[Config] = Config
    inputs: Sequence[str] = ()
    """The sources and earlier steps that it reads."""
    description: str = ""
    version: int = 1
    """Raise it when a built-in step's output changes. A user's code is in the key itself."""
    trains: bool = False
    """It calls `fit`: it runs on the runtime's devices, and its key holds the seed."""
    distributed: bool = False
    """It does not train, but shares its work among the runtime's devices."""
    seeded: bool = False
    """It does not train, but reads `Context.seed`."""
    options: Sequence[str] = ()
    """The options that it reads."""
    when: Callable[[Any], bool] | None = None
    """Given the options, whether the step exists. One that does not is no other step's input."""
    checks: Sequence[str] = ()
    """The names that it passes to `Context.check`."""
    by_content: bool = False
    """If it writes the very files that it once wrote from other inputs, later steps are reused."""
    dated: bool = False
    """It reads `Context.date`, so its key holds the date, and it is built for each."""
    _extension: str | None = field(default=None, kw_only=True, repr=False)
    """The name that was given to `Recipe.extend` with it."""
    _replaces: Step | None = field(default=None, kw_only=True, repr=False)
    _on_all_nodes: bool = field(default=False, kw_only=True, repr=False)
    """It needs no device, and runs once on each node. Only the first one's output counts."""
    _is_idle: str | None = field(default=None, kw_only=True, repr=False)
    """Given its config and its inputs' folders, says that no process need be started for it."""
    _reads_only: str = field(default="", kw_only=True, repr=False)
    """The ending of the files that it takes from a pinned source, for the use of later steps.

    It then exists only where both that source and the one beside it have entries.
    """
    _needs_any: Sequence[str] = field(default=(), kw_only=True, repr=False)
    """Sources. It exists only if one of them has entries, and does without its absent inputs.

    For `tables.path`, an entry must also have that setting.
    """


def changed_steps(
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
        dated=old.dated or new.dated,
        by_content=old.by_content or new.by_content,
        when=new.when or old.when,
        _reads_only=old._reads_only,
        _needs_any=old._needs_any,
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
