"""The values that each `--try` names, and the lines of a project file that choose some."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from ruamel.yaml import YAML, YAMLError

from ml.engine.base.errors import ProjectError
from ml.engine.project.document import parse_value
from ml.engine.project.project import Project

Space = dict[str, BaseDistribution]
"""By key. Optuna holds a list's choices as JSON, since it takes no lists or mappings."""
Params = Mapping[str, Any]

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})\s*(:log)?\s*")


def parse_space(tries: Sequence[str]) -> Space:
    space: Space = {}
    for given in tries:
        key, _, text = given.partition("=")
        try:
            if not (key.strip() and text.strip()):
                raise ValueError("write it as KEY=a,b,c, or KEY=low..high, or KEY=low..high:log")
            if key.strip() in space:
                raise ValueError("that key is tried twice")
            space[key.strip()] = _distribution(text)
        except (ValueError, YAMLError) as error:
            raise ProjectError(f"--try {given}: {getattr(error, 'problem', error)}") from None
    return space


def extremes(distribution: BaseDistribution) -> Sequence[Any]:
    """A list's choices, or the two ends of a range."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    return distribution.low, distribution.high


def values_of(params: Params) -> dict[str, Any]:
    """A drawn number is cut to four digits, which a person can read and type."""

    def plain(value: Any) -> Any:
        if isinstance(value, float):
            return float(f"{value:.4g}")
        return json.loads(value) if isinstance(value, str) else value

    return {key: plain(value) for key, value in params.items()}


def as_overrides(params: Params) -> list[str]:
    return [f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in values_of(params).items()]


def as_lines(project: Project) -> str:
    """Each section of the file that the overrides touch, whole, as it would then be written."""
    sections = dict.fromkeys(re.split(r"[.=]", item)[0].strip() for item in project.overrides)
    values = project.document.override(project.document.values, project.overrides)
    if "sources" in sections:  # a number in a key may pick from the preset's list
        values["sources"] = {
            name: [entry.model_dump(mode="json", exclude_unset=True) for entry in entries]
            for name, entries in project.sources.items()
        }
    writer = YAML(typ="safe", pure=True)
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.StringIO()
    for name in sections:
        writer.default_flow_style = None if isinstance(values[name], dict) else False
        writer.dump({name: json.loads(json.dumps(values[name]))}, text)  # no anchors
    return text.getvalue()


def _distribution(text: str) -> BaseDistribution:
    if not (ends := _RANGE.fullmatch(text)):
        choices = [json.dumps(choice) for choice in parse_value(f"[{text}]")]
        return CategoricalDistribution(list(dict.fromkeys(choices)))
    low, high, is_log = float(ends[1]), float(ends[2]), bool(ends[3])
    if low >= high:
        raise ValueError("a range goes from the lower number to the higher")
    if is_log and low <= 0:
        raise ValueError("a range with :log starts above 0")
    if all(end.lstrip("+-").isdigit() for end in (ends[1], ends[2])):
        return IntDistribution(int(low), int(high), log=is_log)
    return FloatDistribution(low, high, log=is_log)
