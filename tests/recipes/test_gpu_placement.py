"""The GPU paths, as far as a machine without a GPU can check them."""

import pytest
import torch

from ml.engine.base.errors import Failure
from ml.engine.recipe.references import BUILT_IN, load_recipe
from ml.recipes.flow.dit import DiT
from ml.recipes.table.grid import pretraining
from ml.recipes.table.grid.pretraining import LargeParts
from ml.recipes.table.synthetic import generate
from tests.pretend_gpu import GPU, CudaWouldFail, pretend_gpu
from tests.recipes.cases import PROJECTS, results
from tests.support import build, open_project, write_project
from trainwright import load_model

pytestmark = pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")


def smoke(folder, case):
    return write_project(folder / "p.yaml", preset="smoke", **PROJECTS[case])


@pytest.mark.parametrize("case", PROJECTS)
def test_it_trains_scores_and_predicts_by_cudas_rules(case, tmp_path):
    file = smoke(tmp_path, case)
    with pretend_gpu() as gpu:
        assert build(file, "evaluate", "runtime.deterministic=true").metrics
    steps = sum(build(file, name).metrics.get("steps", 0) for name in open_project(file).steps)
    assert gpu.backward_passes == steps > 0
    assert gpu.pinned or case == "text"  # its batches are NumPy arrays

    model = load_model(build(file, "model").path)
    if hasattr(model, "to"):
        with pretend_gpu() as gpu:
            assert results(case, model.to("cuda"), generate(7, simple=True)[0])
        assert gpu.operations


def test_a_batch_that_cannot_be_pinned_is_found(tmp_path, monkeypatch):
    crop = LargeParts.__getitem__
    monkeypatch.setattr(LargeParts, "__getitem__", lambda *a: crop(*a)[:, :1].expand(1, 3, -1, -1))
    monkeypatch.setattr(pretraining, "_by_size", list)  # which would copy it
    with pretend_gpu(), pytest.raises(Failure, match="refers to a single memory location"):
        build(smoke(tmp_path, "grid"), "beit")


def test_a_tensor_that_a_network_leaves_on_the_cpu_is_found(tmp_path, monkeypatch):
    forward = DiT.forward
    monkeypatch.setattr(DiT, "forward", lambda s, p, t, c: forward(s, p, torch.rand(t.shape), c))
    with pretend_gpu(), pytest.raises(Failure, match="linear got tensors on two devices"):
        build(smoke(tmp_path, "flow"), "train")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda on_gpu: on_gpu + torch.ones(3),
        lambda on_gpu: on_gpu.float().numpy(),
        lambda on_gpu: torch.ones(3)[on_gpu],
        lambda on_gpu: torch.zeros(()).add_(on_gpu.sum()),
        lambda on_gpu: torch.stack([on_gpu.sum(), torch.tensor(1)]),
        lambda on_gpu: torch.rand(3, device=on_gpu.device, generator=torch.Generator()),
        lambda on_gpu: torch.multinomial(on_gpu.float(), 1, generator=torch.Generator()),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_refuses(mistake):
    with pretend_gpu():
        mistake(torch.arange(3))
        with pytest.raises(CudaWouldFail):
            mistake(torch.arange(3).to(GPU))


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_large_presets_keep_a_gpu_busy(name, tmp_path):
    for preset in {"base", "large"} & set(load_recipe(name).presets):
        file = write_project(tmp_path / "p.yaml", recipe=name, preset=preset)
        runtime = open_project(file).runtime
        assert (runtime.precision, runtime.accelerator) == ("bf16", "auto") and runtime.workers


@pytest.mark.parametrize("case", PROJECTS)
def test_it_trains_in_the_precision_of_the_large_presets(case, tmp_path):
    assert build(smoke(tmp_path, case), "model", "runtime.precision=bf16").metrics["megabytes"]
