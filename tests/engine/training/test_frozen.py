"""Checkpoints hold only what has changed, and resume exactly all the same."""

import pytest
import torch
from lightning import Callback
from safetensors.torch import save_file

from ml.engine.base.errors import Interrupted
from tests.engine.training.runs import Run, Stopper, resumed_at_every_step
from tests.support import texts
from tests.toy_recipe import Line


def frozen():
    module = Line()
    module.encoder.requires_grad_(False)
    return module


def in_checkpoint(run):
    return {name.partition(".")[0] for name in torch.load(run.checkpoints[-1])["state_dict"]}


def test_a_frozen_part_is_in_the_weights_and_in_no_checkpoint(tmp_path):
    first = {name: torch.full_like(own, 0.3) for name, own in Line().state_dict().items()}
    save_file(first, start := tmp_path / "start.safetensors")
    run, _ = resumed_at_every_step(frozen, lambda: {"start_from": start}, max_steps=3)
    assert in_checkpoint(run) == {"head"} and run.weights.keys() == first.keys()
    assert all(own.eq(0.3).all() == ("encoder" in name) for name, own in run.weights.items())


@pytest.mark.parametrize(
    "change", [lambda weight: weight.data.mul_(0.9), lambda weight: weight.requires_grad_()]
)
def test_a_frozen_part_that_moves_or_thaws_is_saved(change):
    class Changing(Callback):
        def on_train_batch_end(self, trainer, module, *_):
            if trainer.global_step >= 2:
                for weight in module.encoder.parameters():
                    change(weight)

    run, _ = resumed_at_every_step(frozen, lambda: {"callbacks": [Changing()]}, max_steps=4)
    assert in_checkpoint(run) == {"encoder", "head"}


def test_a_checkpoint_is_not_joined_to_other_frozen_weights():
    def other():
        torch.manual_seed(99)
        return frozen()

    run = Run()
    with pytest.raises(Interrupted):
        run.fit(frozen, arguments={"callbacks": [Stopper()]}, max_steps=2)
    said = texts(run.fit(other, max_steps=2).events)
    assert "had other values" in said and "resuming" not in said
