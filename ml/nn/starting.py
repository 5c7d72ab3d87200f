"""Starting from an earlier model of the same recipe, which `options.init_from` names."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml.engine import Config, Context
from ml.engine.base.file_names import INIT_FROM, SETTINGS
from ml.nn.saved import load_weights

if TYPE_CHECKING:
    from torch import nn

Sources = Sequence[Sequence[int]]
"""For each row of a tensor: the old rows whose mean it starts as. With none, it stays fresh."""


class StartOptions(Config):
    init_from: str | None = None
    """Weights to start from: `champion`, a numbered version, or a model's folder."""


def starting_model(context: Context) -> Path | None:
    location = context.options.get(INIT_FROM)
    return Path(location) if location else None


def other_setting(saved: Mapping[str, Any], config: Config, names: Sequence[str]) -> str | None:
    """Why a model with those settings does not fit, if one of these differs."""
    now = config.model_dump(mode="json")
    for name in names:
        if saved.get(name) != now[name]:
            return f"its `{name}` is {json.dumps(saved.get(name))}, not {json.dumps(now[name])}"
    return None


def other_size(model: Path, config: Config, names: Sequence[str]) -> str | None:
    return other_setting(json.loads((model / SETTINGS).read_bytes()), config, names)


def by_name(old: Sequence[Hashable], new: Sequence[Hashable], other: Sequence[int] = ()) -> Sources:
    """Each row goes on as the one of its name. A new name starts from the `other` rows."""
    places = {name: (place,) for place, name in enumerate(old)}
    return [places.get(name, other) for name in new]


def take_weights(
    network: nn.Module, model: Path, rows: Mapping[str, Sources], context: Context
) -> bool:
    """All of them or, where the data has changed the network's shape, none. Says which."""
    weights, own = load_weights(model), network.state_dict()
    for name, tensor in own.items():
        fixed = slice(int(name in rows), None)
        if name not in weights or weights[name].shape[fixed] != tensor.shape[fixed]:
            context.warn(f"starting afresh, as {name} of the starting model has another shape")
            return False
    for name, sources in rows.items():
        old, weights[name] = weights[name], own[name].clone()
        copied = [row for row, source in enumerate(sources) if len(source) == 1]
        weights[name][copied] = old[[sources[row][0] for row in copied]]
        for row, source in enumerate(sources):
            if len(source) > 1:
                weights[name][row] = old[list(source)].mean(dim=0)
    network.load_state_dict({name: weights[name] for name in own})
    context.log("starting from the weights of options.init_from")
    return True
