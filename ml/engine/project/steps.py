"""Which of its recipe's steps a project has, given its options and the sources that it fills."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ml.engine.base.config import Config
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.source import Source, has_files

Sources = Mapping[str, tuple[Source, ...]]


def steps_and_sources(
    recipe: Recipe, all_steps: Sequence[Step], options: Config, sources: Sources
) -> tuple[dict[str, Step], set[str]]:
    """The steps, with only the inputs that exist, and the names of all that they read."""
    steps = _existing_steps(recipe, all_steps, options, sources)
    lacking = _lacking(recipe, sources, steps)
    steps = {
        name: replace(step, inputs=[n for n in step.inputs if n not in lacking])
        for name, step in steps.items()
        if name not in lacking
    }
    read = {name for step in steps.values() for name in step.inputs}
    read |= {recipe.pinned[name] for name in read & set(recipe.pinned)} - lacking
    return steps, read - spared_sources(recipe, sources)


def spared_sources(recipe: Recipe, sources: Mapping[str, Any]) -> set[str]:
    """The empty sources for which another stands in."""
    others = {other for name, (other, _) in recipe._stand_ins.items() if sources.get(name)}
    return {name for name in others if not sources.get(name)}


def _existing_steps(
    recipe: Recipe, all_steps: Sequence[Step], options: Config, sources: Sources
) -> dict[str, Step]:
    absent = {
        name for name, kind in recipe.sources.items() if kind._is_optional and not sources[name]
    }
    steps = [step for step in all_steps if step.when is None or step.when(options)]
    steps = [
        step
        for step in steps
        if (
            any(_is_given(need, sources) for need in step._needs_any)
            if step._needs_any
            else absent.isdisjoint(step.inputs)
        )
    ]
    spared = spared_sources(recipe, sources)
    unpaired = {
        own
        for own, beside in recipe.pinned.items()
        if not (sources[own] and (sources[beside] or beside in spared))
    }
    absent |= spared | {own for own in unpaired if recipe.pinned[own] in spared}
    steps = [step for step in steps if not step._reads_only or unpaired.isdisjoint(step.inputs)]
    names = {*recipe.sources, *(step.name for step in steps)} - absent
    return {s.name: replace(s, inputs=[n for n in s.inputs if n in names]) for s in steps}


def _is_given(need: str, sources: Sources) -> bool:
    """`name` is met by any entry of that source, and `name.path` only by one with files."""
    name, _, setting = need.partition(".")
    return any(not setting or getattr(entry, setting) for entry in sources[name])


def _lacking(recipe: Recipe, sources: Sources, steps: dict[str, Step]) -> set[str]:
    """An empty source beside a pinned one that is used and has files, with all that needs it."""
    read = {name for step in steps.values() for name in step.inputs}
    lacking = set()
    for pinned, beside in recipe.pinned.items():
        if (
            pinned in read
            and any(map(has_files, sources[pinned]))
            and not sources[beside]
            and beside not in spared_sources(recipe, sources)
        ):
            lacking.add(beside)
    for name, step in steps.items():
        if lacking.intersection(step.inputs) and not step._needs_any:
            lacking.add(name)
    return lacking
