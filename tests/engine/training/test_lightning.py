"""A module of Lightning's usual parts does under `fit` what it does under a plain `Trainer`."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch import callbacks
from lightning.pytorch.core.hooks import DataHooks, ModelHooks
from lightning.pytorch.loggers import Logger
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, ExponentialLR, ReduceLROnPlateau
from torch.utils.data import DataLoader, DistributedSampler, WeightedRandomSampler
from torchmetrics import MeanAbsoluteError

from ml.engine import InputError
from ml.engine.base.errors import Interrupted
from ml.engine.training.batches import seed_globals
from tests.engine.training.lightning_recipe import POINTS, Gan, Points
from tests.engine.training.runs import ROWS, Run, resumed_at_every_step, same
from tests.support import texts
from tests.toy_recipe import Line, Rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


class Everything(LightningModule):
    def __init__(self, width=8):
        super().__init__()
        self.save_hyperparameters()
        self.error = MeanAbsoluteError()
        self.val_error = MeanAbsoluteError()
        self.calls = []

    def setup(self, stage):
        seed_globals(0)
        self.net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.5)
        plateau = ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.5)
        return [optimizer], [
            ExponentialLR(optimizer, 0.9),
            {
                "scheduler": CosineAnnealingLR(optimizer, 8 * self.trainer.max_epochs),
                "interval": "step",
            },
            {"scheduler": plateau, "monitor": "val_loss"},
        ]

    def training_step(self, batch, batch_idx):
        x, y = batch[:, :1], batch[:, 1:]
        guess = self.net(x)
        loss = (guess - y).square().mean()
        self.error(guess, y)
        self.log("loss", loss, on_epoch=True, prog_bar=True)
        self.log("error", self.error, on_epoch=True)
        self.log("rate", self.optimizers().param_groups[0]["lr"])
        self.log("private", loss, logger=False)
        for reduction in ("sum", "min", torch.max, "mean"):
            name = getattr(reduction, "__name__", reduction)
            self.log(name, loss, on_step=False, on_epoch=True, reduce_fx=reduction)
        self.log("step_sum", loss, reduce_fx="sum")
        return loss

    def on_train_epoch_end(self):
        self.log("twice", 2 * self.trainer.callback_metrics["loss_epoch"])
        self.logger.log_metrics({"direct": self.error.compute().item()}, step=self.global_step - 1)

    def validation_step(self, batch, batch_idx):
        guess = self.net(batch[:, :1])
        self.val_error.update(guess, batch[:, 1:])
        loss = (guess - batch[:, 1:]).square().mean()
        self.log_dict({"val_loss": loss, "val_error": self.val_error})
        self.log("val_worst", loss, reduce_fx="max", on_step=True)
        self.log("val_count", float(len(batch)), reduce_fx="sum")
        self.log("val_even", loss, batch_size=1)

    def on_validation_epoch_end(self):
        self.log("val_root", self.trainer.callback_metrics["val_loss"].sqrt())


class Data(LightningDataModule):
    def __init__(self, calls=None):
        super().__init__()
        self.calls = [] if calls is None else calls

    def prepare_data(self):
        self.calls.append("prepare the data")

    def setup(self, stage):
        self.calls.append("set up the data")
        self.points = POINTS - 1.5

    def train_dataloader(self):
        return DataLoader(self.points, batch_size=6)

    def val_dataloader(self):
        return DataLoader(self.points[::3], batch_size=6)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch / 2

    def teardown(self, stage):
        self.calls.append("tear down the data")


def spied(kind, *bases):
    """A subclass that notes each hook of `bases`, with where the trainer says that it is."""

    def noting(name):
        def hook(self, *arguments, **named):
            module = self if isinstance(self, LightningModule) else arguments[1]
            trainer = module.trainer
            indices = [argument for argument in arguments if type(argument) is int]
            place = trainer.current_epoch, trainer.global_step, trainer.state.stage, module.training
            module.calls.append((kind.__name__, name, *place, *indices))
            return getattr(kind, name)(self, *arguments, **named)

        return hook

    names = {name for base in bases for name in vars(base) if name.startswith("on_")}
    names = {name for name in names if "checkpoint" not in name and "transfer" not in name}
    return type(kind.__name__, (kind,), {name: noting(name) for name in names | {"teardown"}})


class Reader(Callback):
    def __init__(self):
        self.seen = []

    def on_validation_end(self, trainer, module):
        self.seen.append({name: value.item() for name, value in trainer.callback_metrics.items()})

    def on_train_epoch_start(self, trainer, module):
        self.log("batches", float(trainer.num_training_batches))

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


class Curves(Logger):
    name, version = "curves", 0

    def __init__(self):
        self.points = defaultdict(list)

    def log_metrics(self, metrics, step=None):
        for name, value in metrics.items():
            self.points[name].append(float(value))

    def log_hyperparams(self, params):
        pass


def usual_callbacks():
    stopping = callbacks.EarlyStopping("val_root", min_delta=0.02, patience=3)
    return [spied(Reader, Callback)(), stopping, callbacks.LearningRateMonitor("epoch")]


def plain_trainer(**options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    quiet |= {"enable_checkpointing": False, "log_every_n_steps": 1, "logger": Curves()}
    return Trainer(accelerator="cpu", num_sanity_val_steps=0, **quiet | options)


@pytest.mark.parametrize(
    ("settings", "options"),
    [({}, {}), ({"validate_every": 3}, {"val_check_interval": 3, "check_val_every_n_epoch": None})],
)
def test_fit_calls_the_same_hooks_logs_the_same_values_and_ends_with_the_same_weights(
    settings, options
):
    kind = spied(Everything, ModelHooks, DataHooks)
    plain, theirs = kind(), usual_callbacks()
    trainer = plain_trainer(max_epochs=20, callbacks=theirs, **options)
    trainer.fit(plain, datamodule=Data(plain.calls))
    assert 8 < trainer.global_step < 80  # EarlyStopping ended it

    module, ours = kind(), usual_callbacks()
    arguments = {"callbacks": ours, "monitor": None}
    data = Data(module.calls), None
    run = Run().fit(lambda: module, True, arguments, data, max_steps=None, epochs=20, **settings)

    assert module.calls == plain.calls
    assert ("Reader", "on_validation_end") in [call[:2] for call in module.calls]
    torch.testing.assert_close(run.weights, plain.state_dict())
    assert run.metrics["steps"] == trainer.global_step
    expected = {name: points for name, points in trainer.logger.points.items() if name != "epoch"}
    assert {"sum", "min", "max", "loss_epoch", "val_worst_step", "lr-SGD", "direct"} < set(expected)
    for name, points in expected.items():
        assert list(run.curve(name).values()) == pytest.approx(points, rel=1e-4), name
    assert not run.curve("private")
    for own, seen in zip(ours[0].seen, theirs[0].seen, strict=True):
        assert {name: own[name] for name in seen} == pytest.approx(seen, rel=1e-4)
    hyperparameters = run.context.output / "lightning_logs/fit1/hparams.json"
    assert json.loads(hyperparameters.read_text()) == {"width": 8}


def test_manual_optimization_matches_a_plain_trainer():
    class Seeded(Gan):
        def on_train_batch_start(self, batch, index):
            seed_globals(self.global_step)

    seed_globals(0)
    plain, loader = Seeded(), DataLoader(POINTS, batch_size=6)
    trainer = plain_trainer(max_epochs=3)
    trainer.fit(plain, loader)
    run = Run().fit(Seeded, data=(loader, None), max_steps=12)
    torch.testing.assert_close(run.weights, plain.state_dict())
    for name in ("maker_loss_step", "critic_loss_epoch", "belief", "seen"):
        assert list(run.curve(name).values()) == pytest.approx(trainer.logger.points[name])
    assert run.curve("lr/optimizer_2")[12] == pytest.approx(0.02 * 0.9**2)


def test_all_of_it_resumes_exactly_from_any_step():
    run, _ = resumed_at_every_step(
        Everything,
        lambda: {"callbacks": [callbacks.EarlyStopping("val_root", min_delta=1, patience=2)]},
        lambda: (Data(), None),
        micro_batch_size=4,
        log_every=3,
    )
    assert run.metrics["steps"] == 12 and "as by EarlyStopping" in texts(run.events)


def test_a_resume_keeps_what_hooks_switched_and_the_gradients_of_manual_steps():
    class Thawing(Line):
        def __init__(self):
            super().__init__(0.3)
            self.automatic_optimization = False

        def on_train_start(self):
            self.encoder.requires_grad_(False).eval()

        def on_train_epoch_start(self):
            if self.current_epoch == 1:
                self.encoder.requires_grad_(True).train()
            self.head.bias.data += torch.randn(1) / 100

        def training_step(self, batch, index):
            self.manual_backward(super().training_step(batch))
            if index % 2:
                self.optimizers().step()
                self.optimizers().zero_grad()

    run, _ = resumed_at_every_step(Thawing, max_steps=8, validate_every=8)
    assert not torch.equal(run.weights["encoder.0.bias"], run.first["encoder.0.bias"])


def test_a_data_set_has_epochs_and_a_returned_loss_is_there_for_callbacks_and_schedulers():
    class Scheduled(Line):
        def validation_step(self, batch):
            return torch.tensor(1.0)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.01)
            plateau = ReduceLROnPlateau(optimizer, factor=0.1, patience=0)
            return [optimizer], [
                ExponentialLR(optimizer, 0.5),
                {"scheduler": plateau, "monitor": "val_loss"},
            ]

    stopping = callbacks.EarlyStopping("val_loss", patience=2)
    run = Run().fit(Scheduled, arguments={"callbacks": [stopping]}, batch_size=9)
    assert list(run.curve("val_loss")) == [3, 6, 8]  # 23 samples, in batches of 9
    assert [run.curve("lr")[step] for step in (1, 4, 7)] == pytest.approx([0.01, 0.005, 0.00025])
    late = Run().fit(Scheduled, batch_size=9, validate_every=10)
    assert list(late.curve("val_loss")) == [10, 20]


def test_a_loss_that_the_module_logs_is_not_mixed_with_the_one_that_it_returns():
    class Own(Line):
        def on_validation_epoch_end(self):
            self.log("val_loss", 7)

        def on_validation_end(self):
            self.logger.experiment.add_image("picture", torch.zeros(1, 2, 2))

    run = Run().fit(Own)
    assert set(run.curve("val_loss").values()) == {7}
    assert texts(run.events).count("experiment.add_image keeps nothing") == 1


def test_a_value_that_comes_too_late_is_refused_as_in_lightning():
    class Late(Line):
        def on_validation_end(self):
            self.log("late", 1)

    with pytest.raises(Exception, match=r"can't `self.log..` inside `on_validation_end`"):
        Run().fit(Late)


def test_lightnings_checkpoints_and_averages_work_beside_the_engines():
    saving = callbacks.ModelCheckpoint(monitor="val_loss")
    run = Run().fit(arguments={"callbacks": [saving, callbacks.EMAWeightAveraging(decay=0.5)]})
    assert Path(saving.best_model_path).is_relative_to(run.context.output)
    saved = torch.load(saving.best_model_path)
    torch.testing.assert_close(saved["state_dict"], run.weights)
    assert not torch.equal(saved["current_model_state"]["head.bias"], run.weights["head.bias"])


def test_a_loaders_sampler_collate_and_drop_last_count_and_resume_exactly():
    def data():
        generator = torch.Generator()
        sampler = WeightedRandomSampler([1] * 5 + [0] * 18, 14, generator=generator)
        collate = lambda rows: torch.utils.data.default_collate(rows * 2)  # noqa: E731
        return DataLoader(Rows(ROWS), 4, sampler=sampler, collate_fn=collate, drop_last=True), None

    run, whole = resumed_at_every_step(Line, data=data, max_steps=None, epochs=2)
    indices = [index for _, index in whole.module.trained]
    assert len(indices) == 2 * 2 * 12 and set(indices) == set(range(5))
    assert indices[:24] != indices[24:]
    assert "batch_size of 4 gives way to train.batch_size, which is 6" in texts(run.events)


def test_a_checkpoint_that_lacks_some_of_the_state_is_passed_over(faults):
    whole, run = Run().fit(ema=0.9), Run()
    faults.order("stop", 9)
    with pytest.raises(Interrupted):
        run.fit(ema=0.9)
    checkpoint = torch.load(run.checkpoints[-1])
    released = ("step", "best_step", "best", "since_gain", "halvings", "averages")
    checkpoint["trainwright"] = {name: checkpoint["trainwright"][name] for name in released}
    torch.save(checkpoint, run.checkpoints[-1])
    assert same(run.fit(ema=0.9), whole) and "passing over" in texts(run.events)


def test_state_that_no_resume_could_load_is_named_at_the_first_checkpoint():
    class Pathed(Callback):
        def state_dict(self):
            return {"folder": Path()}

    run = Run().fit(arguments={"callbacks": [Pathed()]})
    assert "could not be resumed, as a state_dict holds pathlib" in texts(run.events)


class Pulling(Line):
    def training_step(self, dataloader_iter):
        pass


class Sneaking(Line):
    def configure_callbacks(self):
        return callbacks.GradientAccumulationScheduler({0: 2})


LOADER = DataLoader(Rows(ROWS), 6)
SHARDED = DataLoader(Rows(ROWS), 6, sampler=DistributedSampler(Rows(ROWS), 2, 0))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("dataloader_iter", {"make": Pulling}),
        ("GradientAccumulationScheduler", {"make": Sneaking}),
        ("LearningRateFinder", {"arguments": {"callbacks": [callbacks.LearningRateFinder()]}}),
        ("micro_batch_size with manual", {"make": Gan, "micro_batch_size": 2}),
        ("several DataLoaders as the training", {"data": ({"a": LOADER, "b": LOADER}, None)}),
        ("several DataLoaders as the validation", {"data": (LOADER, [LOADER, LOADER])}),
        ("batch_sampler", {"data": (DataLoader(Rows(ROWS), batch_sampler=[[0, 1]]), None)}),
        ("DistributedSampler", {"data": (SHARDED, None)}),
        ("generator as the training data", {"data": ((row for row in ROWS), None)}),
        ("its own validation data", {"data": (Points(), LOADER)}),
        ("sizes=", {"data": (LOADER, None), "arguments": {"sizes": range(23)}}),
    ],
)
def test_what_is_not_supported_is_refused_by_name_before_the_first_step(name, given):
    run = Run()
    with pytest.raises(InputError, match=name):
        run.fit(**given)
    assert not run.curve("lr")


def test_an_epoch_that_is_cut_short_is_an_error():
    class Skipping(Line):
        def on_train_batch_start(self, batch, index):
            return -1 if index == 2 else None

    with pytest.raises(InputError, match="returning -1 from on_train_batch_start"):
        Run().fit(Skipping)
