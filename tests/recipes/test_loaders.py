"""What a loader process gets where it is spawned and not forked, as on macOS."""

import pickle

import numpy as np
import pytest

from ml.engine.training import batches
from tests.recipes.cases import PROJECTS
from tests.support import build, write_project


@pytest.mark.parametrize("case", ["grid", "unitable", "lm", "semantic", "flow"])
def test_a_corpus_on_disk_is_not_copied_to_a_loader(case, tmp_path, monkeypatch):
    class Sending(pickle.Pickler):
        def reducer_override(self, value):
            assert not isinstance(value, np.memmap), f"it copies {value.filename}"
            return NotImplemented

    def send(data, collate):
        with (tmp_path / "sent").open("wb") as file:
            Sending(file).dump(data)
        copy = pickle.loads((tmp_path / "sent").read_bytes())
        own, sent = (load(each, collate)[[(len(data) - 1, 0)]] for each in (data, copy))
        assert repr(own) == repr(sent)
        checked.append(data)
        return load(copy, collate)

    load, checked = batches._Batches, []
    monkeypatch.setattr(batches, "_Batches", send)
    build(write_project(tmp_path / "p.yaml", preset="smoke", **PROJECTS[case]), "model")
    assert checked
