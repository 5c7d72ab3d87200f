"""The `train` step."""

import math
from functools import partial
from pathlib import Path

import torch
from lightning import LightningModule
from torch import Tensor
from torch.utils.data import default_collate

from ml.engine import Context, InputError, fit
from ml.nn.pretrained_source import same_origin
from ml.nn.saved import save_settings
from ml.nn.starting import by_name, starting_model, take_weights
from ml.recipes.flow.dataset import Conditions, Samples, load_domain
from ml.recipes.flow.dit import DiT
from ml.recipes.flow.samplers import GRID_COLUMNS, sample_grid
from ml.recipes.flow.settings import TEXT_ENCODER, Domain, Sampling, TrainSettings

_CHECKED_TIMES = 8


class Noised:
    """Samples with their noise, which thus depends on neither the batch nor the device."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        values, label = self._samples[index]
        return values, torch.randn_like(values), label


def _collate(samples: list[tuple[Tensor, Tensor, int]], conditions: Conditions) -> list[Tensor]:
    values, noise, labels = default_collate(samples)
    return [values, noise, conditions.of(labels.tolist())]


class Matching(LightningModule):
    def __init__(self, config: TrainSettings, domain: Domain) -> None:
        super().__init__()
        self.model = DiT(config, domain)
        self._config = config

    def no_weight_decay(self) -> list[str]:
        return ["positions"]

    def training_step(self, batch: list[Tensor]) -> Tensor:
        config = self._config
        data, noise = map(self.model.to_patches, batch[:2])
        times = draw_times(len(data), data.shape[1], config.times == "shared").to(self.device)
        dropped = torch.rand(len(data), device=self.device) < config.class_dropout
        conditions = self.model.without(batch[2], dropped)
        velocity, spread = self.model(noise.lerp(data, times[..., None]), times, conditions)
        errors = (velocity - (data - noise)) ** 2
        surprise = (math.log(2 * math.pi) + spread + errors.detach() * (-spread).exp()).mean() / 2
        self.log_dict({"velocity_loss": errors.mean(), "variance_loss": surprise})
        return errors.mean() + config.variance_weight * surprise

    def validation_step(self, batch: list[Tensor]) -> Tensor:
        errors = velocity_errors(self.model, *batch).mean(dim=1)
        self.log_dict({f"val_loss/time_{n + 1}": error for n, error in enumerate(errors)})
        return errors.mean()


def draw_times(images: int, patches: int, is_shared: bool) -> Tensor:
    """No patch is further on than its image's time, so that the model cannot lean on clean ones."""
    latest = torch.sigmoid(0.7 + torch.randn(images, 1))
    if is_shared:
        return latest.expand(images, patches)
    times = latest - (latest / 2).clamp(max=0.6) * torch.randn(images, patches).abs()
    return torch.where(times < 0, torch.rand(images, patches) * latest, times)


def velocity_errors(model: DiT, images: Tensor, noise: Tensor, wanted: Tensor) -> Tensor:
    """(times, batch), at evenly spread times that all patches share."""
    data, noise = model.to_patches(images), model.to_patches(noise)
    errors = []
    for time in ((n + 0.5) / _CHECKED_TIMES for n in range(_CHECKED_TIMES)):
        velocity, _ = model(noise.lerp(data, time), torch.full_like(data[..., 0], time), wanted)
        errors.append(((velocity - (data - noise)) ** 2).mean(dim=(1, 2)))
    return torch.stack(errors)


def _go_on_from(start: Path, model: DiT, domain: Domain, context: Context) -> None:
    encoder = context.inputs.get("pretrained")
    if encoder and not same_origin(start / TEXT_ENCODER, encoder):
        context.warn("starting afresh, as the starting model has another text encoder")
        return
    old = load_domain(start).classes  # a new class starts as no class, which comes last
    rows = by_name([*old, None], [*domain.classes, None], [len(old)])
    take_weights(model, start, {"classes.weight": rows}, context)


def train_flow(config: TrainSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    conditions = Conditions(context.inputs)
    domain = conditions.domain
    if any(side % config.patch for side in domain.shape[1:]):
        raise InputError(f"steps.train.patch, {config.patch}, does not divide {domain.shape[1:]}")
    module = Matching(config, domain)
    if start := starting_model(context):
        _go_on_from(start, module.model, domain, context)
    train, val = (Noised(Samples(dataset, split)) for split in ("train", "val"))
    metrics = fit(
        module, train, val, config.train, context, collate=partial(_collate, conditions=conditions)
    )
    save_settings(config, context)
    if context.rank == 0:
        file = context.output / "samples.png"
        labels = range(len(domain.classes)) or [
            val[n][2] for n in range(min(len(val), GRID_COLUMNS))
        ]
        shown = conditions.of(labels[:GRID_COLUMNS])
        sample_grid(module.model.eval().to(context.device), domain, shown, Sampling()).save(file)
        context.attach(file)
    return metrics
