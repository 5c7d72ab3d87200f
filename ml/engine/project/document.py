"""A project file as plain mappings: reading, merging and `--set`, with each value's origin."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from ml.engine.base.errors import ProjectError
from ml.reading.parsing import BadRecord, decode_text

KeyPath = tuple[str, ...]


_MAX_BYTES = 250_000
_MAX_EXPANDED = 1_000_000
"""Characters, with each alias written out. A value counts as at least `_VALUE_SIZE`."""
_VALUE_SIZE = 10
_MAX_DEPTH = 50
_TOO_DEEP = f"it is nested deeper than the limit of {_MAX_DEPTH} levels"
_TRUTHS = {
    **dict.fromkeys(("yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("no", "No", "NO", "off", "Off", "OFF"), False),
}


class _Values(SafeConstructor):
    def construct_scalar_as_typed(self, node: ScalarNode) -> str | bool:
        """A date stays text until it is validated under its key. YAML 1.1's truths still count."""
        return _TRUTHS.get(node.value, node.value) if node.style is None else node.value

    def construct_object(self, node: Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except LookupError:  # as from `!!bool maybe`, or `!!int` without a value
            problem = f"{node.value!r:.60} is no {str(node.tag).rpartition(':')[2]}"
            raise MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


for _kind in ("str", "timestamp"):
    _Values.add_constructor(f"tag:yaml.org,2002:{_kind}", _Values.construct_scalar_as_typed)


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _Values
    return parser


def _compose(parser: YAML, text: str) -> Any:
    try:
        return parser.compose(text)
    except AssertionError:  # how ruamel.yaml refuses a version
        raise MarkedYAMLError(problem="its %YAML line should say 1.1 or 1.2") from None


@dataclass
class Document:
    file: Path
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[KeyPath, str] = field(default_factory=dict)

    def error(self, path: Sequence[str | int], problem: str) -> ProjectError:
        """Names the key, and the line or the `--set` that it came from."""
        keys = tuple(map(str, path))
        known = (keys[:length] for length in range(len(keys), 0, -1))
        origin = next((self.origins[key] for key in known if key in self.origins), "")
        parts = [f"{self.file}{origin}", ".".join(keys), problem]
        return ProjectError(": ".join(part for part in parts if part))

    def override(self, values: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
        """A copy of `values` after each `a.b=value`. A number in the key picks from a list."""
        values = copy.deepcopy(values)
        for assignment in assignments:
            key, equals, text = assignment.partition("=")
            path = tuple(key.strip().split("."))
            try:
                if not equals or not all(path):
                    raise ValueError("write it as key.subkey=value")
                values = _assign(values, path, parse_value(text))
            except (ValueError, YAMLError, RecursionError) as error:
                problem = getattr(error, "problem", error)
                raise ProjectError(f"--set {assignment}: {problem}") from None
            origin = f" with --set {assignment}"
            self.origins = {k: v for k, v in self.origins.items() if k[: len(path)] != path}
            self.origins = {path[:n]: origin for n in range(1, len(path) + 1)} | self.origins
        return values


def parse_value(text: str) -> Any:
    """Raises `ValueError` or `YAMLError`."""
    _require_bounded(_compose(_parser(), text))
    return _parser().load(text)


def read_document(file: Path) -> Document:
    document = Document(file)
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise BadRecord(f"it is larger than the limit of {_MAX_BYTES:,} bytes")
        parser = _parser()
        # A guessed encoding gets no warning: only a comment or a path can hold an accent, and a
        # misread path is reported as missing.
        tree = _compose(parser, decode_text(data, set()))
        _require_bounded(tree)
        _note_lines(tree, (), document)
        document.values = tree and parser.constructor.construct_document(tree)
    except OSError as error:
        raise document.error((), f"cannot be read: {error.strerror}") from None
    except BadRecord as error:
        raise ProjectError(error.at(file)) from None
    except MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ProjectError(f"{file}{place}: not valid YAML: {error.problem}") from None
    except RecursionError:
        raise document.error((), _TOO_DEEP) from None
    except (YAMLError, ValueError, TypeError) as error:
        raise document.error((), f"not valid YAML: {str(error).splitlines()[0]}") from None
    if not isinstance(document.values, dict):
        raise document.error((), "should hold keys and values, at least `recipe: table`")
    return document


def merge(base: Any, change: Any) -> Any:
    """Mappings merge key by key; anything else, lists included, replaces."""
    if isinstance(base, Mapping) and isinstance(change, Mapping):
        return {**base, **{key: merge(base.get(key), value) for key, value in change.items()}}
    return change


def _assign(values: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return merge(values, value)
    key, rest = path[0], path[1:]
    if key.isdigit():
        entries = list(values) if isinstance(values, list) else [values]
        if int(key) >= len(entries):
            raise ValueError(f"there is no entry {key}; they count from 0 to {len(entries) - 1}")
        entries[int(key)] = _assign(entries[int(key)], rest, value)
        return entries
    # A mapping replaces a list, exactly as it would in the file.
    mapping = values if isinstance(values, dict) else {}
    return {**mapping, key: _assign(mapping.get(key), rest, value)}


def _require_bounded(tree: Node | None) -> None:
    """Aliases of aliases grow by powers, and one can hold itself."""
    size = 0
    waiting = [(tree, 0)] if tree else []
    while waiting:
        node, depth = waiting.pop()
        size += max(_VALUE_SIZE, len(node.value)) if isinstance(node, ScalarNode) else _VALUE_SIZE
        if depth > _MAX_DEPTH:
            raise BadRecord(_TOO_DEEP)
        if size > _MAX_EXPANDED:
            raise BadRecord(
                "with its aliases written out, it is above the limit of "
                f"{_MAX_EXPANDED // _VALUE_SIZE:,} values or {_MAX_EXPANDED:,} characters"
            )
        if isinstance(node, MappingNode):
            waiting += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]


def _note_lines(node: Node | None, path: KeyPath, document: Document) -> None:
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    else:
        return
    for name, marked, child in children:
        earlier = document.origins.get((*path, name))
        document.origins[*path, name] = f", line {marked.start_mark.line + 1}"
        if earlier:
            line = earlier.removeprefix(", ")
            raise document.error((*path, name), f"is set twice; remove this or the one at {line}")
        _note_lines(child, (*path, name), document)
