"""Validates a project file's values strictly, and puts pydantic's complaints in plain words."""

import copy
import difflib
import json
import typing
from functools import reduce
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ml.engine.project.document import Document

_WANTS_A_SECTION = ("model_type", "dict_type")


def validate(values: dict[str, Any], base: Any, schema: type[BaseModel], document: Document) -> Any:
    """Strictly, so that `yes` is never taken for 1; as JSON, so that a list may be a tuple.

    `base` is what the defaults and the preset say, which an empty section leaves as it is.
    """
    if isinstance(values.get("schedule"), str):
        values["schedule"] = {"cron": values["schedule"]}
    if isinstance(values.get("notify"), dict | str):
        values["notify"] = [values["notify"]]
    sources = values["sources"] if isinstance(values.get("sources"), dict) else {}
    for name in [name for name, entries in sources.items() if entries is None]:
        sources[name] = base.get("sources", {}).get(name, [])
    single = {name for name, entries in sources.items() if not isinstance(entries, list)}
    sources.update({name: [sources[name]] for name in single})
    while True:
        try:
            return schema.model_validate_json(json.dumps(values, default=str), strict=True)
        except TypeError:
            raise document.error((), "a key should be a name, not a list") from None
        except ValidationError as invalid:
            errors = invalid.errors()
        mended = [_mend(error, values, base) for error in errors]
        if not any(mended):
            break
    # A misspelt key also makes the right one missing, so unknown keys come first.
    error = min(errors, key=lambda item: item["type"] != "extra_forbidden")
    path = error["loc"]
    if path[:2] in {("sources", name) for name in single}:
        path = path[:2] + path[3:]  # the user wrote no list
    raise document.error(path, _describe(error, schema))


def _mend(error: ErrorDetails, values: Any, base: Any) -> bool:
    """Takes 1e4 for a whole number, and a section with nothing in it for one that is left out."""
    *path, key = error["loc"] or ("",)
    for step in path:
        base = base.get(step) if isinstance(base, dict) else None
        try:
            values = values[step]
        except (LookupError, TypeError):
            return False
    try:
        given = values[key]
    except (LookupError, TypeError):
        return False
    if error["type"] == "int_type" and isinstance(given, float) and given.is_integer():
        values[key] = int(given)
    elif error["type"] in _WANTS_A_SECTION and given is None and isinstance(values, dict):
        values[key] = copy.deepcopy(base.get(key) or {}) if isinstance(base, dict) else {}
    else:
        return False
    return True


def _describe(error: ErrorDetails, schema: type[BaseModel]) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        section = reduce(_field_type, error["loc"][:-1], schema)
        keys = list(getattr(section, "model_fields", ()))
        if close := difflib.get_close_matches(str(error["loc"][-1]), keys, 1):
            return f"unknown key; did you mean '{close[0]}'?"
        return f"unknown key; the keys here are {', '.join(keys)}" if keys else "unknown key"
    if kind == "missing":
        return "is required"
    if kind == "value_error":
        return error["msg"].removeprefix("Value error, ")
    wanted = {
        "model_type": "should hold keys and values",
        "tuple_type": "should be a list",
        "string_pattern_mismatch": "should be letters, digits, - and _",
    }.get(kind, error["msg"].removeprefix("Input "))
    return f"{wanted}, not {error['input']!r}"


def _field_type(owner: Any, key: str | int) -> Any:
    """The config class under a key, looking through lists and optional values."""
    if key not in getattr(owner, "model_fields", ()):
        return owner
    annotation = owner.model_fields[key].annotation
    candidates = (annotation, *typing.get_args(annotation))
    return next((kind for kind in candidates if hasattr(kind, "model_fields")), None)
