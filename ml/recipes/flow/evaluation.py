"""The `evaluate` step. A small classifier, trained on real data, judges the samples."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from torch import Tensor
from torch.utils.data import default_collate

from ml.datasets.stored import note_testing
from ml.engine import Context, InputError
from ml.recipes.flow.dataset import Samples, load_domain
from ml.recipes.flow.model import AT_ONCE, load_parts, noise_of
from ml.recipes.flow.samplers import SAMPLERS, sample, sample_grid
from ml.recipes.flow.settings import EvaluateSettings, Sampling
from ml.recipes.flow.training import velocity_errors

_MOST_REAL = 10_000
_JUDGED_SIDE = 16


class Judge:
    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self._network = MLPClassifier(64, max_iter=60, learning_rate_init=3e-3, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._network.fit(_flat(images), labels.numpy())

    def accuracy(self, images: Tensor, labels: Tensor) -> float:
        return float(self._network.score(_flat(images), labels.numpy()))

    def distance(self, images: Tensor, others: Tensor) -> float:
        weights, biases = self._network.coefs_[0], self._network.intercepts_[0]
        return frechet(*((_flat(part) @ weights + biases).clip(0) for part in (images, others)))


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
    data = load_domain(dataset)
    test = Samples(dataset, "test", context.excluded)
    domain, sampling, network = load_parts(context.inputs["model"])
    if not len(test):
        return {}
    if (domain.shape, domain.is_latent) != (data.shape, data.is_latent):
        raise InputError(
            "the champion draws samples of another shape, so the gate cannot compare. Choose by "
            "hand, with `trainwright promote --version`"
        )
    note_testing(context, dataset)
    network.to(device)
    # A champion may know other classes than the data has now.
    ids = {name: number for number, name in enumerate(domain.classes)}
    as_its_own = torch.tensor([ids.get(name, network.no_class) for name in data.classes])
    real, labels = _some(test)
    known, known_labels = _some(Samples(dataset, "train"))
    judge = Judge(known, known_labels)
    wanted = torch.arange(config.samples) % len(data.classes)

    def shared_out(count: int, label: str, work: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        batches = torch.arange(count).split(AT_ONCE)
        own = {}
        for place in context.progress(context.share(len(batches)), label):
            noise = torch.stack([noise_of(number, domain) for number in batches[place].tolist()])
            own[place] = work(batches[place], noise.to(device)).cpu()
        done = {place: result for part in context.gather(own) for place, result in part.items()}
        return torch.cat([done[place] for place in sorted(done)])

    def errors(chosen: Tensor, noise: Tensor) -> Tensor:
        classes = as_its_own[labels[chosen]].to(device)
        return velocity_errors(network, real[chosen].to(device), noise, classes).T

    def draw(settings: Sampling, chosen: Tensor, noise: Tensor) -> Tensor:
        drawn = sample(network, noise, as_its_own[wanted[chosen]].to(device), settings)
        return drawn if domain.is_latent else drawn.clamp(-1, 1)

    metrics = {"velocity_error": shared_out(len(real), "scoring", errors).mean().item()}
    for name in SAMPLERS:
        settings = sampling.model_copy(update={"sampler": name})
        drawn = shared_out(config.samples, f"sampling with {name}", partial(draw, settings))
        metrics[f"{name}/class_accuracy"] = judge.accuracy(drawn, wanted)
        metrics[f"{name}/frechet"] = judge.distance(drawn, real)
        if context.rank == 0:
            sample_grid(network, domain, settings).save(context.output / f"{name}.png")
            context.attach(context.output / f"{name}.png")
    metrics |= {m: metrics[f"{sampling.sampler}/{m}"] for m in ("class_accuracy", "frechet")}
    metrics["real/class_accuracy"] = judge.accuracy(real, labels)
    metrics["real/frechet"] = judge.distance(known, real)
    return metrics


def _some(samples: Samples) -> list[Tensor]:
    """They lie in the order of their hashes, so the first ones are a fair choice."""
    return default_collate([samples[index] for index in range(min(len(samples), _MOST_REAL))])


def _flat(images: Tensor) -> np.ndarray:
    sides = [min(side, _JUDGED_SIDE) for side in images.shape[2:]]
    return torch.nn.functional.adaptive_avg_pool2d(images, (sides[0], sides[1])).flatten(1).numpy()
