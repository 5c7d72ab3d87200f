import pytest
import torch
from torch.utils.data import DataLoader

from ml.engine import InputError
from tests.engine.training.lightning_recipe import SavingStream, Stream
from tests.engine.training.runs import ROWS, Run, resumed_at_every_step, same
from tests.pretend_gpu import pretend_gpu
from tests.support import texts
from tests.toy_recipe import Line


class StartingOver(SavingStream):
    """A loaded place counts for one pass, and its state at the end of a pass is that end."""

    loaded = 0

    def __iter__(self):
        self.place, self.loaded = self.loaded, 0
        for self.place in range(self.place + 1, len(self.rows) + 1):  # noqa: B020
            self.read += 1
            yield self.rows[self.place - 1]

    def load_state_dict(self, state):
        self.loaded = state["place"]


@pytest.mark.parametrize(
    ("kind", "length"), [(SavingStream, 14), (StartingOver, 14), (StartingOver, 12), (Stream, 14)]
)
def test_a_stream_resumes_exactly_from_any_step(kind, length):
    def data():
        return kind(ROWS[:length]), Stream(ROWS[:7])

    run, _ = resumed_at_every_step(lambda: Line(0.3), data=data, max_steps=7, micro_batch_size=4)
    assert ("has no state_dict" in texts(run.events)) == (kind is Stream)


def test_a_saved_state_spares_reading_again(faults):
    run, streams = Run(), [SavingStream(ROWS * 10) for _ in range(2)]
    faults.order("raise", 18)
    with pytest.raises(KeyError):
        run.fit(data=(streams[0], None), checkpoint_every=17)
    run.fit(data=(streams[1], None))
    assert streams[1].read == (3 + 1) * 6  # it reads one batch ahead


def test_each_pass_is_an_epoch_with_every_sample_once():
    run = Run().fit(data=(Stream(ROWS), Stream(ROWS[:7])), epochs=2)
    assert [index for _, index in run.module.trained] == [*range(23), *range(5, 23), *range(5)]
    assert (run.metrics["steps"], run.module.current_epoch) == (8, 2)
    assert run.module.validated == list(range(7)) and max(run.curve("val_loss")) == 8
    dropping = DataLoader(Stream(ROWS), 6, drop_last=True)
    assert len(Run().fit(data=(dropping, None), epochs=2).module.trained) == 36


def test_a_loader_process_or_a_gpu_changes_nothing():
    def fitted(**runtime):
        return Run(**runtime).fit(data=(SavingStream(ROWS), Stream(ROWS[:7])), max_steps=9)

    plain = fitted()
    assert same(fitted(workers=2), plain)
    with pretend_gpu():
        on_gpu = fitted()
    torch.testing.assert_close(on_gpu.weights, plain.weights)


def test_a_stream_needs_a_length_or_max_steps_and_a_sample():
    class Counted(Stream):
        def __len__(self):
            return len(self.rows)

    assert Run().fit(data=(Counted(ROWS), None), max_steps=None, epochs=3).metrics["steps"] == 12
    with pytest.raises(InputError, match=r"without a length needs train\.max_steps"):
        Run().fit(data=(Stream(ROWS), None), max_steps=None, epochs=3)
    with pytest.raises(InputError, match="gives no batch in epoch 0"):
        Run().fit(data=(Stream([]), None))
