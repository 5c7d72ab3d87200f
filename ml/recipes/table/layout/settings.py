"""The settings of the `layout` step. Importing it imports no heavy library."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from ml.engine import Config
from ml.recipes.table.grid.settings import PartTraining

LAYOUT = "layout"
"""The step, and the folder of a model that holds its network."""


class LayoutSettings(Config):
    width: Annotated[int, Field(ge=8)] = 96
    """The values that the network keeps for each phrase."""
    depth: PositiveInt = 8
    """How many times each phrase hears from its neighbours."""
    drawn: PositiveInt = 6000
    """Synthetic pages to train on. With a starting point, no more than two for each label."""
    max_tables: NonNegativeInt = 4000
    """The most labelled tables that are each set into a synthetic page, to train on."""
    train: PartTraining = PartTraining()
    """How long and how fast it trains: steps, batch size, learning rate and so on."""
