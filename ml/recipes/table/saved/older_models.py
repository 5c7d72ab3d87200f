"""All that brings a table model of an earlier release up to date as it is loaded."""

from pathlib import Path

from ml.nn.saved import load_settings
from ml.recipes.table.grid.settings import CellSettings, StructureSettings
from ml.tables.grid.recogniser import Abilities
from ml.tables.networks import CHECKSUMS, Graph, checksum, graph_file


def current_graph(model: Path, name: str) -> Graph:
    """Up to 0.2.0 only an export had graphs. One is also traced anew if its weights changed."""
    listing = model / CHECKSUMS
    if listing.exists() and checksum(model, name) in listing.read_bytes():
        return Graph(graph_file(model, name))
    from ml.recipes.table.saved.graphs import graph_of

    return Graph(graph_of(model, name).SerializeToString())


def abilities_of(model: Path) -> Abilities:
    """The networks of 0.1.0, which a model that starts from them keeps, have no `depth`."""
    structure = load_settings(model / "structure", StructureSettings)
    cell = load_settings(model / "cell", CellSettings)
    is_deep = cell.depth is not None
    return Abilities(structure.depth is not None, is_deep, is_deep or cell.drawn is not None)
