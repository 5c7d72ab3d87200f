"""Puts an earlier model's definitions in place of today's, so that today's measure can score it."""

import os
from pathlib import Path
from typing import Any

from ml.engine.own_code.private_copy import PrivateCopy
from ml.engine.own_code.reach import Halves

_ABSENT = object()


def graft(
    today: PrivateCopy, earlier: PrivateCopy, halves: tuple[Halves, Halves], loads: tuple[Any, Any]
) -> None:
    """Both pairs have today's first. `load` is paired by itself, since it may have a new name."""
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
