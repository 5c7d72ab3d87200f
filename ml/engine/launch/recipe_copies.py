"""The recipe with which `evaluate` runs on a model that carries other code than today's."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from ml.engine.base.files import read_json, write_json
from ml.engine.own_code.bundle import Bundle, Contents
from ml.engine.own_code.private_copy import PrivateCopy
from ml.engine.own_code.reach import Halves
from ml.engine.recipe.model_folder import code_of, manifest_of
from ml.engine.recipe.recipe import Recipe

Scoring = Literal["today", "own", "grafted"]
"""Whose `evaluate` runs: today's, the model's own, or today's with the model's own definitions."""
_CONTENTS = "contents.json"
_ABSENT = object()


def ways_to_score(model: Path, today: Bundle | None) -> list[Scoring]:
    """A model runs with its own code, and is measured as today's models are.

    The best way is first. There are two where it is unclear whether the measure has changed.
    """
    own = code_of(model)
    if own is None:
        return ["today"]
    if today is None:
        return ["own"]
    if own.digest == today.digest:
        return ["today"]
    if own.contents.evaluate_versions != today.contents.evaluate_versions:
        return ["grafted"]
    old, new = Halves(own), Halves(today)
    if old.measure == new.measure:
        return ["own"]
    # `evaluate` may have changed only to suit a new kind of model, as by scaling its inputs.
    return ["grafted"] if old.model == new.model else ["grafted", "own"]


def save_for_grafting(today: Bundle, folder: Path) -> None:
    today.write(folder / "files")
    write_json(folder / _CONTENTS, today.contents.model_dump(mode="json"))


@contextmanager
def own_recipe(model: Path) -> Iterator[tuple[Recipe, PrivateCopy]]:
    code = code_of(model)
    assert code
    with closing(PrivateCopy(code)) as copy, copy.active():
        yield copy.resolve(manifest_of(model).recipe), copy


@contextmanager
def grafted_recipe(
    model: Path, reference: str, folder: Path
) -> Iterator[tuple[Recipe, PrivateCopy]]:
    """Today's recipe, as saved in `folder`, with the model's own definitions grafted on.

    It is a private copy, so that nothing of the graft outlives the block.
    """
    today = Bundle.read(folder / "files", Contents(**read_json(folder / _CONTENTS)))
    code = code_of(model)
    assert code
    with own_recipe(model) as (theirs, earlier), closing(PrivateCopy(today)) as copy:
        recipe = copy.resolve(reference)
        loads = copy.resolve(recipe.load), earlier.resolve(theirs.load)
        _graft(copy, earlier, (Halves(today), Halves(code)), loads)
        with copy.active():
            yield recipe, copy


def _graft(
    today: PrivateCopy, earlier: PrivateCopy, halves: tuple[Halves, Halves], loads: tuple[Any, Any]
) -> None:
    """Puts an earlier model's definitions in place of today's, for today's measure to score it.

    Both pairs have today's first. `load` is paired by itself, since it may have a new name.
    """
    new, old = halves
    for name in new.model_names | new.measure_names:  # some are imported only inside functions
        for file in new.files_defining(name):
            today.module_in(file)
    swaps = [("", *loads)]
    for name in sorted(old.model_names):
        for file in old.files_defining(name):
            theirs = getattr(earlier.module_in(file), name, _ABSENT)
            # Today's other files stay within reach of a name such as `HERE`.
            if theirs is _ABSENT or _is_folder(theirs):
                continue
            places = new.files_defining(name)
            for place in [file] if file in places else places:
                swaps.append((name, getattr(today.module_in(place), name, _ABSENT), theirs))
    for module in today.imported():
        for key, value in list(vars(module).items()):
            for name, ours, theirs in swaps:
                if value is ours and (key == name or callable(value)):
                    setattr(module, key, theirs)


def _is_folder(value: Any) -> bool:
    return isinstance(value, str | Path) and os.path.isdir(value)  # noqa: PTH112 (any text may come)
