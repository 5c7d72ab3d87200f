"""The toy recipe with a network whose blocks are large enough for FSDP to treat one by one."""

import json
from dataclasses import replace

import torch
from torch import nn

from tests import toy_recipe as toy
from trainwright import fit


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.narrow = nn.Linear(33, 4001), nn.Linear(4001, 33)

    def forward(self, states):
        return states + self.narrow(self.widen(states).tanh()) / 8


class Blocks(toy.Line):
    def __init__(self):
        super().__init__()
        frozen = Block().requires_grad_(False)
        self.encoder = nn.Sequential(nn.Linear(1, 33), Block(), Block(), frozen)
        self.head = nn.Linear(33, 1)
        self.tied = self.head
        self.kinds = []

    def on_train_start(self):
        self.kinds = [type(self.encoder[1]).__name__, type(self.head.weight).__name__]


def train(config, context):
    """Twice, and then it uses the module on one rank alone."""
    splits, module = toy._splits(context), Blocks()
    rows = toy.Rows(splits["train"], 0.01)
    fit(module, rows, None, config.train.model_copy(update={"max_steps": 2}), context)
    metrics = fit(module, rows, toy.Rows(splits["val"][:7]), config.train, context)
    if context.rank == 0:
        seen = {"kinds": module.kinds, "guess": module(torch.tensor([0.5])).item()}
        (context.output / "seen.json").write_text(json.dumps(seen))
    return metrics


steps = [replace(step, run=train) if step.name == "train" else step for step in toy.recipe.steps]
recipe = replace(toy.recipe, steps=steps)
