"""The base of every typed setting, and what of it goes into a key."""

import hashlib
import json
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Config(BaseModel):
    """Frozen settings that refuse unknown keys.

    `None` never enters a key, so a new field with that default leaves stored work valid.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    unkeyed: ClassVar[frozenset[str]] = frozenset()
    """Fields that do not change the result, such as how often to log."""

    @property
    def _counts_days(self) -> bool:
        """Its step goes by how far apart its files' dates are, and not only by their order."""
        return False


def keyed_settings(config: Config) -> dict[str, Any]:
    return _keyed(config, config.model_dump(mode="json"))


def nested_defaults(kind: type[Config]) -> dict[str, Any]:
    """Defaults that are configs themselves, so that setting one of their keys keeps the rest."""
    return {
        name: field.default.model_dump(mode="json", exclude_unset=True)
        for name, field in kind.model_fields.items()
        if isinstance(field.default, Config)
    }


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def flatten(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    if not isinstance(value, dict):
        return {prefix: value}
    return {
        path: leaf
        for key, item in value.items()
        for path, leaf in flatten(item, f"{prefix}.{key}" if prefix else key).items()
    }


def _keyed(value: Any, dumped: Any) -> Any:
    if isinstance(value, Config):
        return {
            name: _keyed(getattr(value, name), item)
            for name, item in dumped.items()
            if item is not None and name not in value.unkeyed
        }
    if isinstance(value, list | tuple):
        return [_keyed(*pair) for pair in zip(value, dumped, strict=True)]
    if isinstance(value, dict):
        pairs = zip(value.values(), dumped.items(), strict=True)
        return {name: _keyed(item, plain) for item, (name, plain) in pairs}
    if isinstance(value, set | frozenset):
        return sorted(dumped)
    return dumped
