import json
from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torchmetrics import MaxMetric

from ml.engine import Context, InputError, TrainConfig, fit
from ml.engine.base.errors import Failure, Interrupted
from ml.engine.recipe.runtime import Runtime, torch_settings
from ml.engine.training.batches import seed_globals
from ml.engine.training.optimizers import adamw
from tests.engine.training.runs import ROWS, Run, same
from tests.pretend_gpu import pretend_gpu
from tests.support import texts
from tests.toy_recipe import Line, Rows


def scripted(*losses):
    """A module whose validations give these losses, and which notes its weights at each."""

    class Scripted(Line):
        def on_validation_epoch_start(self):
            self.snapshots = {
                **getattr(self, "snapshots", {}),
                self.global_step: self.head.bias.clone(),
            }

        def validation_step(self, batch):
            return torch.tensor(float(losses[self.global_step // 2 - 1]))

    return Scripted


def test_it_learns_and_logs_what_a_person_needs():
    run = Run().fit(max_steps=60)
    assert run.metrics["val_loss"] < 0.02
    assert (run.metrics["parameters"], run.metrics["global_batch"]) == (49, 6)
    for name in (
        "squares",
        "train_loss",
        "lr",
        "grad_norm",
        "step_seconds",
        "samples_per_second",
        "data_wait_share",
        "peak_memory_mb",
    ):
        assert list(run.curve(name)) == list(range(1, 61))
        assert run.curve(name)[30] > 0


def test_the_seed_alone_decides_the_result():
    first = Run(0, deterministic=True).fit(lambda: Line(0.3))
    assert same(first, Run(0, workers=1).fit(lambda: Line(0.3)))
    assert not same(first, Run(1).fit(lambda: Line(0.3)))
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("micro", [1, 4])
def test_accumulation_matches_the_large_batch(micro):
    whole, parts = Run().fit(batch_size=7), Run().fit(batch_size=7, micro_batch_size=micro)
    torch.testing.assert_close(parts.weights, whole.weights, atol=1e-5, rtol=1e-4)
    assert parts.curve("train_loss") == pytest.approx(whole.curve("train_loss"), rel=1e-3)


def test_limits_in_epochs_and_in_steps():
    assert Run().fit(max_steps=None, epochs=2).metrics["steps"] == 8
    assert Run().fit(max_steps=5, epochs=2).metrics["steps"] == 5
    untrained = Run().fit(max_steps=0)
    torch.testing.assert_close(untrained.weights, untrained.first)
    assert untrained.metrics["val_loss"] > 0
    assert len(Run().fit(batch_size=2, val_batches=2).module.validated) == 4


def test_schedules_follow_the_length_of_the_run():
    cosine = Run().fit(lr=1e-2, warmup=0.2).curve("lr")
    assert [cosine[step] for step in (1, 4, 5, 13)] == pytest.approx([0.0025, 0.01, 0.01, 0.005])
    assert set(Run().fit(lr=1e-2, schedule="constant", warmup=0).curve("lr").values()) == {1e-2}
    plateau = Run().fit(
        scripted(3, 4, 4, 2, 2, 2, 2), max_steps=14, lr=1e-2, schedule="plateau", validate_every=2
    )
    assert [plateau.curve("lr")[step] for step in (6, 7, 12, 13)] == [1e-2, 5e-3, 5e-3, 2.5e-3]


def test_early_stopping_keeps_the_best_weights():
    run = Run().fit(scripted(5, 1, 2, 3, 0), validate_every=2, patience=2)
    assert (run.metrics["steps"], run.metrics["best_step"], run.metrics["val_loss"]) == (8, 4, 1)
    assert run.weights["head.bias"] == run.module.snapshots[4] == run.module.head.bias


def test_no_decay_on_biases_norms_and_embeddings():
    module = nn.ModuleDict({"a": nn.Linear(2, 2), "b": nn.LayerNorm(2), "c": nn.Embedding(2, 2)})
    groups = adamw(module, TrainConfig(weight_decay=0.1)).param_groups
    [decayed] = [p for group in groups if group["weight_decay"] for p in group["params"]]
    assert decayed is module["a"].weight


def test_a_part_can_have_its_own_rate_and_a_wrong_name_is_an_error():
    run = Run().fit(lr_groups={"encoder": 1e-4}, schedule="constant")
    assert (run.curve("lr")[9], run.curve("lr/encoder")[9]) == (0.03, 1e-4)
    with pytest.raises(InputError, match="no part 'encodr'"):
        Run().fit(freeze={"encodr": 0.5})


def test_a_frozen_encoder_waits_for_its_share_of_the_run():
    class Watched(Line):
        def on_train_batch_end(self, *_):
            self.history = [*getattr(self, "history", []), self.encoder[0].weight.clone()]

    run = Run().fit(Watched, freeze={"encoder": 0.25})
    unchanged = [torch.equal(w, run.first["encoder.0.weight"]) for w in run.module.history]
    assert unchanged == [True] * 5 + [False] * 15


def test_a_module_may_own_its_optimizer_and_gradients_are_clipped():
    class Plain(Line):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1.0)

    run = Run().fit(Plain, max_steps=1, clip=0.01)
    moved = torch.cat([(run.weights[name] - run.first[name]).flatten() for name in run.first])
    assert moved.norm().item() == pytest.approx(0.01, rel=1e-3)
    assert run.curve("grad_norm")[1] > 0.1


def test_the_output_is_the_moving_average():
    run, raw = Run().fit(max_steps=1, ema=0.1), Run().fit(max_steps=1)
    expected = {name: 0.1 * run.first[name] + 0.9 * raw.weights[name] for name in run.first}
    torch.testing.assert_close(run.weights, expected)


@pytest.mark.parametrize(("precision", "kind"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_and_tf32(precision, kind):
    seen = set()

    class Probe(Line):
        def forward(self, x):
            result = super().forward(x)
            seen.add((result.dtype, torch.backends.cuda.matmul.allow_tf32))
            return result

    assert Run(precision=precision, tf32=True).fit(Probe, max_steps=60).metrics["val_loss"] < 0.03
    assert seen == {(kind, True)}


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("level", ["highest", "high", "medium", "newer way"])
def test_a_users_own_choice_of_precision_holds_and_is_left_as_it_was(level, tf32):
    backends, seen = torch.backends, set()

    def switches():
        matmul, cudnn = backends.cuda.matmul, backends.cudnn
        return torch.get_float32_matmul_precision(), matmul.allow_tf32, cudnn.allow_tf32

    class Probe(Line):
        def forward(self, x):
            seen.add(switches())
            return super().forward(x)

    with torch_settings(Runtime()):  # which undoes the choice for later tests
        backends.cudnn.allow_tf32 = True
        if level == "newer way":
            backends.cuda.matmul.fp32_precision, level = "tf32", "high"
        else:
            torch.set_float32_matmul_precision(level)
        Run(tf32=tf32).fit(Probe, max_steps=2)
        assert switches() == (level, level != "highest", True)
    during = "high" if tf32 and level == "highest" else level
    assert seen == {(during, during != "highest", tf32)}
    assert switches() == ("highest", False, True)


@pytest.mark.parametrize("fused", [True, False])
def test_fp16_clips_the_true_gradient(fused):
    settings = {"max_steps": 1, "clip": 0.01}

    class Small(Line):
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1.0, fused=fused)

        def training_step(self, batch):
            return super().training_step(batch) / 10  # or the first step would overflow

    half, full = Run(precision="fp16").fit(Small, **settings), Run().fit(Small, **settings)
    assert half.curve("grad_norm") == pytest.approx(full.curve("grad_norm"), rel=0.01)
    moved = torch.cat([(half.weights[name] - half.first[name]).flatten() for name in half.first])
    assert moved.norm().item() == pytest.approx(0.01, rel=0.01)


def test_fp16_logs_true_norms_with_the_default_optimizer_and_none_for_a_skipped_step():
    settings = {"lr": 1e-6, "clip": 1.0}
    half = Run(precision="fp16").fit(**settings).curve("grad_norm")
    full = Run().fit(**settings).curve("grad_norm")
    assert 10 < len(half) < len(full)
    assert half == pytest.approx({step: full[step] for step in half}, rel=0.02)


def test_adamw_on_a_gpu_is_free_to_update_all_tensors_at_once():
    with pretend_gpu():
        [group, *_] = adamw(Line().to("cuda"), TrainConfig()).param_groups
    # torch falls back on one tensor at a time if either is set to False.
    assert group["fused"] is not False and group["foreach"] is not False


def test_a_run_moves_between_a_gpu_and_a_cpu(faults):
    settings = {"ema": 0.9, "clip": 1.0, "validate": False}
    run = Run()
    for step, device in ((4, pretend_gpu), (9, nullcontext), (14, pretend_gpu)):
        faults.order("stop", step)
        with device(), pytest.raises(Interrupted):
            run.fit(**settings)
    run.context.runtime = Runtime(precision="fp16")
    torch.testing.assert_close(
        run.fit(**settings).weights, Run().fit(**settings).weights, atol=0.1, rtol=0
    )


def test_dropout_is_on_for_every_training_step_and_off_for_validation():
    modes = set()

    class Probe(Line):
        def forward(self, x):
            modes.add((torch.is_grad_enabled(), self.encoder[2].training))
            return super().forward(x)

    Run().fit(Probe, validate_every=2)
    assert modes == {(True, True), (False, False)}


def test_torchmetrics_and_a_monitored_metric():
    class Measured(Line):
        def __init__(self):
            super().__init__()
            self.top = MaxMetric()

        def validation_step(self, batch, batch_index):
            self.top.update(batch[2] - self.global_step)
            self.log("top", self.top)

    run = Run().fit(Measured, arguments={"monitor": "top", "better": "higher"})
    assert run.curve("top") == {step: 6 - step for step in (4, 8, 12, 16, 20)}
    assert run.metrics["best_step"] == 4
    with pytest.raises(InputError, match="not the monitored 'val_loss'"):
        Run().fit(Measured)


def test_starting_weights_are_reported(tmp_path):
    file = tmp_path / "start.safetensors"
    with pytest.raises(InputError, match="do not exist"):
        Run().fit(arguments={"start_from": file})
    save_file({"head.weight": torch.ones(1, 16), "encoder.0.bias": torch.ones(10)}, file)
    run = Run().fit(max_steps=0, arguments={"start_from": file})
    assert "1 loaded (head.weight), 1 resized (encoder.0), 2 left fresh" in texts(run.events)
    assert run.weights["head.weight"].eq(1).all()
    assert run.weights["encoder.0.bias"].eq(1).tolist() == [True] * 10 + [False] * 6


def test_profile_mode_attaches_a_chrome_trace():
    run = Run(profile=True).fit()
    trace = json.loads((run.context.output / "trace.json").read_text())
    assert any(event.get("name") == "aten::linear" for event in trace["traceEvents"])
    assert "trace.json" in [getattr(event, "file", None) for event in run.events]


def test_debug_mode_takes_a_few_batches_and_finds_the_operation():
    class Broken(Line):
        def forward(self, x):
            return (super().forward(x) * 0).sqrt()

    assert Run(debug=True).fit().metrics["steps"] == 3
    with pytest.raises(RuntimeError, match="Backward0' returned nan"), pytest.warns(UserWarning):
        Run(debug=True).fit(Broken)


RESUMABLE = {"micro_batch_size": 4, "ema": 0.9, "checkpoint_every": 4, "schedule": "plateau"}


def noisy():
    module = Line(0.3)
    module.encoder.append(nn.BatchNorm1d(16))
    return module


def test_a_signal_saves_a_checkpoint_and_the_resume_is_exact(faults):
    whole, run = Run().fit(noisy, **RESUMABLE), Run()
    for step in (6, 11, 19):  # between checkpoints, on a validation, and on the last step
        faults.order("stop", step)
        with pytest.raises(Interrupted, match=f"checkpoint at step {step + 1}"):
            run.fit(noisy, **RESUMABLE)
        assert not (run.context.output / "weights.safetensors").exists()
    assert same(run.fit(noisy, **RESUMABLE), whole)
    assert run.curve("val_loss") == whole.curve("val_loss")
    assert "resuming from step 7" in texts(run.events)
    assert len(run.checkpoints) == 3


def test_a_resume_remembers_the_best_score(faults):
    run, module = Run(), scripted(5, 1, 2, 3, 4)
    faults.order("stop", 6)
    with pytest.raises(Interrupted):
        run.fit(module, max_steps=10, validate_every=2)
    best = run.module.snapshots[4]
    run.fit(module, max_steps=10, validate_every=2)
    assert (run.metrics["best_step"], run.weights["head.bias"]) == (4, best)


@pytest.mark.parametrize("damage", ["cut short", "one byte"])
def test_a_torn_checkpoint_falls_back_to_the_one_before(faults, damage):
    whole, run = Run().fit(noisy, **RESUMABLE), Run()
    faults.order("raise", 14)
    with pytest.raises(KeyError):
        run.fit(noisy, **RESUMABLE)
    data = bytearray(run.checkpoints[-1].read_bytes())
    weights = torch.load(run.checkpoints[-1])["state_dict"]["head.weight"].numpy().tobytes()
    data[data.index(weights)] ^= 1
    run.checkpoints[-1].write_bytes(data[: len(data) // 2] if damage == "cut short" else data)
    assert same(run.fit(noisy, **RESUMABLE), whole)
    assert "damaged checkpoint step-00000012.ckpt" in texts(run.events)
    assert "resuming from step 8" in texts(run.events)


def test_a_loss_that_is_not_finite_never_reaches_a_checkpoint(faults):
    run = Run()
    faults.order("nan", 7)
    with pytest.raises(Failure, match="not finite at step 8"):
        run.fit(checkpoint_every=4)
    assert [file.name for file in run.checkpoints] == ["step-00000004.ckpt"]
    assert same(run.fit(checkpoint_every=4), Run().fit())


def test_a_part_can_have_its_own_schedule():
    own = {"head": {"schedule": "constant", "warmup": 0.0}}
    run = Run().fit(schedule_groups=own, lr_groups={"head": 0.01})
    assert set(run.curve("lr/head").values()) == {0.01} and run.curve("lr")[20] < 0.001


def three_fits(folder):
    """One attempt at a step: a network in two stages, and then another."""
    context = Context(folder, _seed=0)
    seed_globals(0)
    data, first = (Rows(ROWS, 0.01), Rows(ROWS[:7])), noisy()
    metrics = [
        fit(module or noisy(), *data, TrainConfig(max_steps=steps, **RESUMABLE), context)
        for module, steps in ((first, 5), (first, 10), (None, 15))
    ]
    return metrics, (folder / "weights.safetensors").read_bytes()


def test_each_fit_of_a_step_trains_resumes_exactly_and_has_its_own_curves(faults):
    whole, run = Run(), Run()
    metrics, weights = three_fits(whole.context.output)
    assert "resuming" not in texts(whole.events)
    curves = [whole.curve(f"{prefix}val_loss") for prefix in ("", "fit2/", "fit3/")]
    assert [list(curve) for curve in curves] == [list(range(n, 5 * n + 1, n)) for n in (1, 2, 3)]

    for step, fault in ((2, "stop"), (6, "stop"), (9, "stop"), (1, "raise"), (13, "raise")):
        faults.order(fault, step)
        with pytest.raises((Interrupted, KeyError)):
            three_fits(run.context.output)
    assert three_fits(run.context.output) == (metrics, weights)
    assert run.curve("fit3/val_loss") == curves[2]
    assert "resuming from step 12" in texts(run.events)


def test_a_fit_with_other_settings_does_not_resume_one_that_failed(faults):
    run = Run()
    faults.order("nan", 7)
    with pytest.raises(Failure, match="not finite"):
        run.fit(lr=0.1, checkpoint_every=4)
    seed_globals(0)
    module, config = Line(), TrainConfig(max_steps=20, batch_size=6, lr=0.01)
    fit(module, Rows(ROWS, 0.01), Rows(ROWS[:7]), config, run.context)
    torch.testing.assert_close(module.state_dict(), Run().fit(lr=0.01).weights, rtol=0, atol=0)
