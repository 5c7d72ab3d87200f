"""A step's key: a digest of its version, its settings and its inputs' keys, and of nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ml.engine.base.config import digest, keyed_settings
from ml.engine.planning.twins import known_as
from ml.engine.project.project import Project
from ml.engine.recipe.extension import key_parts


@dataclass(frozen=True)
class Node:
    name: str
    key: str
    identity: dict[str, Any]
    excluded: frozenset[str] = frozenset()

    @property
    def inputs(self) -> dict[str, str]:
        return self.identity.get("inputs", {})


def nodes_of(project: Project, source_keys: Mapping[str, str]) -> dict[str, Node]:
    """Every step that these sources suffice for."""
    keys = dict(source_keys)
    nodes = {}
    for name, step in project.steps.items():
        if set(step.inputs) <= set(keys):
            nodes[name] = node_of(project, name, keys)
            keys[name] = nodes[name].key
            if step.by_content:
                keys[name] = known_as(project.state.store, name, keys[name])
    return nodes


def node_of(
    project: Project, name: str, keys: Mapping[str, str], excluded: frozenset[str] = frozenset()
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
    if excluded:
        identity["excluded"] = digest(sorted(excluded))
    return Node(name, digest(identity), identity, excluded)


def keyed_by_code(node: Node, code: str | None) -> Node:
    """For a score whose ordinary key is taken by one that other code made."""
    identity = {**node.identity, "code": code}
    return Node(node.name, digest(identity), identity, node.excluded)
