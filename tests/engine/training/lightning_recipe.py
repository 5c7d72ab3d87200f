"""A user's recipe of Lightning's usual parts: a small GAN that learns the points of a line."""

from dataclasses import replace

import torch
from lightning import Callback, LightningDataModule, LightningModule
from torch import nn
from torch.nn.functional import softplus
from torch.utils.data import DataLoader, IterableDataset
from torchmetrics import MeanMetric

from tests import toy_recipe as toy
from trainwright import fit

POINTS = torch.stack([torch.linspace(1, 2, 23), torch.linspace(2, 4, 23)], dim=1)


class Gan(LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.maker = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
        self.critic = nn.Sequential(nn.Linear(2, 8), nn.Dropout(0.1), nn.ReLU(), nn.Linear(8, 1))
        self.belief = MeanMetric()

    def configure_optimizers(self):
        optimizers = [torch.optim.Adam(p.parameters(), 0.02) for p in (self.maker, self.critic)]
        return optimizers, [torch.optim.lr_scheduler.ExponentialLR(o, 0.9) for o in optimizers]

    def training_step(self, real):
        toy._misbehave(self.global_step // 2, self.global_rank)
        making, judging = self.optimizers()
        with self.toggled_optimizer(making):
            fake = self.maker(torch.randn_like(real))
            self._update(making, "maker_loss", softplus(-self.critic(fake)).mean())
        with self.toggled_optimizer(judging):
            scores = self.critic(real), self.critic(fake.detach())
            self._update(
                judging, "critic_loss", (softplus(-scores[0]) + softplus(scores[1])).mean()
            )
        self.belief(scores[0].sigmoid())
        self.log("belief", self.belief, on_step=False, on_epoch=True)
        self.log("seen", len(real), on_step=False, on_epoch=True, reduce_fx="sum")

    def _update(self, optimizer, name, loss):
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        self.log(name, loss, on_epoch=True, sync_dist=True)

    def on_train_epoch_end(self):
        for scheduler in self.lr_schedulers():
            scheduler.step()

    def validation_step(self, real):
        self.log("gap", (self.maker(torch.randn(200, 2)).mean(0) - POINTS.mean(0)).norm())
        self.log("validated", len(real), reduce_fx="sum")


class Points(LightningDataModule):
    def train_dataloader(self):
        return DataLoader(POINTS, batch_size=6, shuffle=True)

    def val_dataloader(self):
        return DataLoader(POINTS[:1])  # so a second rank has none


class Agreement(Callback):
    """Fails unless every rank has the same weights, and sees the same values."""

    def __init__(self, context):
        self.context = context

    def on_train_batch_end(self, trainer, module, *_):
        values = {name: trainer.callback_metrics[name].item() for name in ("maker_loss",)}
        own = values, [parameter.tolist() for parameter in module.parameters()]
        assert all(other == own for other in self.context.gather(own))


class Stream(IterableDataset):
    """Noisy rows, in another order in each epoch."""

    def __init__(self, rows):
        self.rows, self.epoch, self.read = toy.Rows(rows, 0.01), 0, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        for place in range(len(self.rows)):
            self.read += 1
            yield self.rows[(place + 5 * self.epoch) % len(self.rows)]


class SavingStream(Stream):
    place = 0

    def __iter__(self):
        while self.place < len(self.rows):
            self.place += 1
            self.read += 1
            yield self.rows[(self.place - 1 + 5 * self.epoch) % len(self.rows)]
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


def train_gan(config, context):
    callbacks = [Agreement(context)]
    return fit(Gan(), Points(), None, config.train, context, monitor="gap", callbacks=callbacks)


def train_on_streams(config, context):
    rows = [(str(n), n / 23, 2 * n / 23) for n in range(19)]  # the last batch has one sample
    metrics = fit(toy.Line(), SavingStream(rows), Stream(rows[:7]), config.train, context)
    try:
        fit(
            toy.Line(),
            Stream(rows[context.rank :: context.world_size]),
            None,
            config.train,
            context,
        )
    except toy.InputError as error:
        context.log(str(error))
    return metrics


def _with(train):
    steps = [replace(s, run=train) if s.name == "train" else s for s in toy.recipe.steps]
    return replace(toy.recipe, steps=steps)


gan, streams = _with(train_gan), _with(train_on_streams)
