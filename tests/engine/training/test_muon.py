import copy

import torch
from torch import nn

from ml.engine import TrainConfig
from ml.engine.training.optimizers import adamw, orthogonalize

CONFIG = TrainConfig(optimizer="muon", lr=0.02, weight_decay=0)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv1d(8, 16, 3), nn.Flatten(), nn.ReLU(), nn.Linear(16, 1))


def take_steps(module, optimizer, count):
    inputs = torch.randn(64, 8, 3, generator=torch.Generator().manual_seed(1))
    for _ in range(count):
        optimizer.zero_grad()
        loss = (module(inputs)[:, 0] - inputs[:, 0].prod(1)).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def test_singular_values_come_out_near_one_and_directions_stay():
    matrix = torch.randn(24, 10, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 11)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    turned = left.T @ orthogonalize(matrix[None])[0] @ right.T
    assert turned.diag().min() > 0.6 and turned.diag().max() < 1.25
    assert (turned - turned.diag().diag()).abs().max() < 1e-3


def test_it_takes_the_convolution_and_leaves_the_head_and_biases_to_adamw():
    module = network()
    before = copy.deepcopy(module.state_dict())
    take_steps(module, adamw(module, CONFIG), 1)
    moved = {name: value - before[name] for name, value in module.state_dict().items()}
    values = torch.linalg.svdvals(moved["0.weight"].flatten(1))
    assert values.max() < 2 * values.min()
    for name in ("0.bias", "3.weight", "3.bias"):
        assert torch.allclose(moved[name].abs(), torch.tensor(CONFIG.lr), rtol=0.01)


def test_it_learns_and_goes_on_exactly_from_a_saved_state():
    module = network()
    optimizer = adamw(module, CONFIG)
    first = take_steps(module, optimizer, 1)
    twin = copy.deepcopy(module)
    resumed = adamw(twin, CONFIG)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert take_steps(module, optimizer, 60) == take_steps(twin, resumed, 60) < first / 5
