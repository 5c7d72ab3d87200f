"""The `evaluate` step. A small network, trained on real data, judges the samples."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from torch import Tensor
from torch.utils.data import default_collate

from ml.datasets.comparing import pseudo_values, require_same_classes
from ml.datasets.stored import note_testing
from ml.engine import Context, InputError
from ml.nn.pretrained_source import same_origin
from ml.recipes.flow.dataset import Conditions, Samples, load_captions
from ml.recipes.flow.model import AT_ONCE, load_encoder, load_parts, noise_of
from ml.recipes.flow.samplers import GRID_COLUMNS, SAMPLERS, sample, sample_grid
from ml.recipes.flow.settings import TEXT_ENCODER, Domain, EvaluateSettings, Sampling
from ml.recipes.flow.training import velocity_errors

_MOST_REAL = 10_000
_JUDGED_SIDE = 16
_RIVALS, _CAPTION_FEATURES = 500, 32


class Judge:
    metric = "class_accuracy"

    def __init__(self, images: Tensor, targets: np.ndarray, kind: Any = MLPClassifier) -> None:
        self._network = kind(
            hidden_layer_sizes=64, max_iter=60, learning_rate_init=3e-3, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._network.fit(_flat(images), targets)

    def agrees(self, images: Tensor, labels: Tensor) -> np.ndarray:
        return self._network.predict(_flat(images)) == labels.numpy()

    def features(self, images: Tensor) -> np.ndarray:
        return (_flat(images) @ self._network.coefs_[0] + self._network.intercepts_[0]).clip(0)


class CaptionJudge(Judge):
    """It guesses the mean of a caption's encoded tokens from the image."""

    metric = "caption_match"

    def __init__(self, images: Tensor, labels: Tensor, captions: Conditions) -> None:
        self._captions = captions
        means = self._means(labels)
        self._axes = PCA(min(_CAPTION_FEATURES, *means.shape), svd_solver="full").fit(means)
        self._rivals = labels[:_RIVALS]
        super().__init__(images, self._axes.transform(means), MLPRegressor)

    def agrees(self, images: Tensor, labels: Tensor) -> np.ndarray:
        """For each image, the share of other captions that fit it worse than its own."""
        guessed = self._network.predict(_flat(images)).reshape(len(images), -1)
        own, others = (self._axes.transform(self._means(each)) for each in (labels, self._rivals))
        is_worse = cdist(guessed, others) > np.linalg.norm(guessed - own, axis=1)[:, None]
        is_other = (labels[:, None] != self._rivals).numpy()
        return (is_worse & is_other).sum(axis=1) / is_other.sum(axis=1).clip(1)

    def _means(self, labels: Tensor) -> np.ndarray:
        return np.stack([self._captions.of([label])[0].mean(dim=0) for label in labels.tolist()])


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    """Between the Gaussians that fit two sets of rows."""
    means = first.mean(axis=0), second.mean(axis=0)
    own, other = (np.cov(rows, rowvar=False, bias=True) for rows in (first, second))
    shared = np.sqrt(np.linalg.eigvals(own @ other).real.clip(0)).sum()
    return float(((means[0] - means[1]) ** 2).sum() + own.trace() + other.trace() - 2 * shared)


@torch.no_grad()
def evaluate_model(config: EvaluateSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    device = context.device
    conditions = Conditions(context.inputs)
    data = conditions.domain
    test = Samples(dataset, "test", context.excluded)
    domain, sampling, network = load_parts(context.inputs["model"])
    if not len(test):
        return {}
    if (domain.shape, domain.is_latent) != (data.shape, data.is_latent):
        raise InputError(f"it draws samples of the shape {domain.shape}, and not these")
    real, labels = _some(test)
    as_its_own = _translator(domain, data, labels, context)
    note_testing(context, dataset)
    network.to(device)
    known, known_labels = _some(Samples(dataset, "train"))
    if data.caption_shape:
        judge: Judge = CaptionJudge(known, known_labels, conditions)
        choices = labels
    else:
        judge, choices = Judge(known, known_labels.numpy()), torch.arange(len(data.classes))
    wanted, shown = choices[torch.arange(config.samples) % len(choices)], choices[:GRID_COLUMNS]

    def shared_out(count: int, label: str, work: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        batches = torch.arange(count).split(AT_ONCE)
        own = {}
        for place in context.progress(context.share(len(batches)), label):
            noise = torch.stack([noise_of(number, domain) for number in batches[place].tolist()])
            own[place] = work(batches[place], noise.to(device)).cpu()
        done = {place: result for part in context.gather(own) for place, result in part.items()}
        return torch.cat([done[place] for place in sorted(done)])

    def errors(chosen: Tensor, noise: Tensor) -> Tensor:
        asked = as_its_own(labels[chosen]).to(device)
        return velocity_errors(network, real[chosen].to(device), noise, asked).T

    def draw(settings: Sampling, chosen: Tensor, noise: Tensor) -> Tensor:
        drawn = sample(network, noise, as_its_own(wanted[chosen]).to(device), settings)
        return drawn if domain.is_latent else drawn.clamp(-1, 1)

    by_sample = {"velocity_error": shared_out(len(real), "scoring", errors).mean(dim=1).numpy()}
    metrics = {"velocity_error": by_sample["velocity_error"].mean()}
    real_features = judge.features(real)
    for name in SAMPLERS:
        settings = sampling.model_copy(update={"sampler": name})
        drawn = shared_out(config.samples, f"sampling with {name}", partial(draw, settings))
        agreed, features = judge.agrees(drawn, wanted), judge.features(drawn)
        metrics[f"{name}/{judge.metric}"] = agreed.mean()
        metrics[f"{name}/frechet"] = frechet(features, real_features)
        if name == sampling.sampler and context.rank == 0:
            by_sample[judge.metric] = agreed
            by_sample["frechet"] = _frechet_by_sample(features, real_features)
        if context.rank == 0:
            grid = sample_grid(network, domain, as_its_own(shown), settings)
            grid.save(context.output / f"{name}.png")
            context.attach(context.output / f"{name}.png")
    metrics |= {m: metrics[f"{sampling.sampler}/{m}"] for m in (judge.metric, "frechet")}
    metrics[f"real/{judge.metric}"] = judge.agrees(real, labels).mean()
    metrics["real/frechet"] = frechet(judge.features(known), real_features)
    context.log_samples({name: dict(enumerate(values)) for name, values in by_sample.items()})
    return metrics


def _translator(
    model: Domain, data: Domain, tested: Tensor, context: Context
) -> Callable[[Tensor], Tensor]:
    """From labels to conditions. A champion may have another encoder, or lack some classes."""
    if bool(model.caption_shape) != bool(data.caption_shape):
        raise InputError(f"it draws from {'captions' if model.caption_shape else 'classes'}")
    folder = context.inputs["model"]
    if not model.caption_shape:
        require_same_classes(
            model.classes, data.classes, [data.classes[n] for n in tested.tolist()]
        )
        ids = {name: number for number, name in enumerate(model.classes)}
        numbers = torch.tensor([ids.get(name, len(ids)) for name in data.classes])
        return lambda labels: numbers[labels]
    if model == data and same_origin(folder / TEXT_ENCODER, context.inputs["pretrained"]):
        stored = Conditions(context.inputs)
        return lambda labels: stored.of(labels.tolist())
    encoder, captions = load_encoder(folder, model), load_captions(context.inputs["dataset"])
    assert encoder
    return lambda labels: encoder.conditions([captions[label] for label in labels.tolist()])


def _frechet_by_sample(drawn: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The distance varies with the choice of either set, so both count as its samples."""
    whole = frechet(drawn, real)
    without = [frechet(np.delete(drawn, n, 0), real) for n in range(len(drawn))]
    for n in range(len(real)):
        without.append(frechet(drawn, np.delete(real, n, 0)) if len(real) > 1 else whole)
    return pseudo_values(whole, without)


def _some(samples: Samples) -> list[Tensor]:
    """They lie in the order of their hashes, so the first ones are a fair choice."""
    return default_collate([samples[index] for index in range(min(len(samples), _MOST_REAL))])


def _flat(images: Tensor) -> np.ndarray:
    sides = [min(side, _JUDGED_SIDE) for side in images.shape[2:]]
    return torch.nn.functional.adaptive_avg_pool2d(images, (sides[0], sides[1])).flatten(1).numpy()
