"""A step's key: a digest of its version, settings and inputs, a user's code, and any `--force`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from ml.engine.base.config import digest, keyed_settings
from ml.engine.planning.twins import known_as
from ml.engine.project.project import Project
from ml.engine.recipe.extension import key_parts
from ml.engine.recipe.old_formats import is_made_by

FORCED = "forced"


@dataclass(frozen=True)
class Node:
    name: str
    key: str
    identity: dict[str, Any]
    excluded: frozenset[str] = frozenset()

    @property
    def inputs(self) -> dict[str, str]:
        return self.identity.get("inputs", {})


def nodes_of(project: Project, source_keys: Mapping[str, str], day: date) -> dict[str, Node]:
    """Every step that these sources suffice for."""
    keys = dict(source_keys)
    nodes = {}
    for name, step in project.steps.items():
        if set(step.inputs) <= set(keys):
            nodes[name] = node_of(project, name, keys, day)
            keys[name] = nodes[name].key
            if step.by_content and FORCED not in nodes[name].identity:
                keys[name] = known_as(project.state.store, name, keys[name])
    return nodes


def node_of(
    project: Project,
    name: str,
    keys: Mapping[str, str],
    day: date,
    excluded: frozenset[str] = frozenset(),
) -> Node:
    step = project.steps[name]
    options = project.keyed_options
    identity = {
        "recipe": project.recipe.name,
        "step": name,
        "version": step.version,
        "config": keyed_settings(project.configs[name]),
        "options": {option: options[option] for option in step.options if option in options},
        "inputs": {source: keys[source] for source in step.inputs if source in keys},
        **key_parts(project.recipe, step),
    }
    if step.trains or step.seeded:
        identity["seed"] = project.seed
    if step.dated:
        identity["date"] = str(day)
    code = project.code.key_parts(name)
    if code and project.code.imported:
        plain = _node(project, identity, excluded)
        if is_made_by(project.state.store.find(name, plain.key), project.code.imported):
            return plain
    return _node(project, identity | code, excluded)


def _node(project: Project, identity: dict[str, Any], excluded: frozenset[str]) -> Node:
    name, identity = identity["step"], dict(identity)
    note = project.state.store.read_note(project.name, forced_note(name, digest(identity)), {})
    if "mark" in note:
        identity[FORCED] = note["mark"]
    if excluded:
        identity["excluded"] = digest(sorted(excluded))
    return Node(name, digest(identity), identity, excluded)


def forced_note(step: str, key: str) -> str:
    """The project's note that the work under this key has been given up for a rebuild."""
    return f"forced/{step}-{key}.json"


def key_before_forcing(node: Node) -> str:
    return digest({name: value for name, value in node.identity.items() if name != FORCED})
