"""`corpus` and `dataset` read each table once, on any number of cores and nodes."""

import json
import os
import time

import pytest

from ml.engine.recipe import spreading
from ml.engine.store.store import Store
from ml.recipes.table import synthetic
from ml.recipes.table.data import intake
from ml.recipes.table.data.shards import Samples, read_shard_index
from tests.support import build, texts, write_project


def draw(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        image, table = synthetic.generate(number, simple=True)
        (folder / f"{number}.png").write_bytes(image)
        (folder / f"{number}.html").write_text(table.to_html())


@pytest.fixture
def project(tmp_path):
    draw(tmp_path / "data", range(60))
    (tmp_path / "data/3.html").write_text("no table")
    (tmp_path / "data/4.html").unlink()
    sources = {"tables": [{"path": "data"}, {"synthetic": 5}]}
    return write_project(tmp_path / "t.yaml", recipe="table", preset="smoke", sources=sources)


@pytest.fixture
def read(monkeypatch):
    """The files that this process has read since it was last asked."""
    names = []

    def note(record, own=intake.read_record):
        names.append(record.file)
        return own(record)

    def take():
        taken = names.copy()
        names.clear()
        return taken

    monkeypatch.setattr(intake, "read_record", note)
    monkeypatch.setattr(spreading, "usable_cores", lambda: 1)
    return take


def contents(outcome):
    return {name: (outcome.path / name).read_bytes() for name in outcome.record.files}


@pytest.mark.slow
def test_the_output_is_the_same_for_any_number_of_workers_and_nodes(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    results = []
    for cores, runtime in [(1, "{}"), (3, "{}"), (1, "{nodes: 2, prefix: env}")]:
        monkeypatch.setattr(spreading, "usable_cores", lambda cores=cores: cores)
        store, events = Store(tmp_path / f"store {len(results)}"), []
        steps = [
            build(project, step, f"runtime={runtime}", store=store, events=events)
            for step in ("dataset", "corpus")
        ]
        assert "4.png: no label names this image" in texts(events)
        results.append([contents(step) for step in steps])
    assert results[0] == results[1] == results[2]


def test_a_later_step_or_drop_reads_only_what_is_new(project, tmp_path, read):
    build(project, "corpus")
    assert len(read()) == 64
    events = []
    first = build(project, "dataset", events=events)
    assert read() == [] and first.metrics["rejected"] == 1
    assert "4.png: no label names this image" in texts(events)

    draw(tmp_path / "data/2026-02-01", [100, 101])
    (tmp_path / "data/7.png").write_bytes(synthetic.generate(200, simple=True)[0])
    (tmp_path / "data/8.jpg").write_bytes(b"a rival of 8.png")
    second = build(project, "dataset")
    assert read() == ["2026-02-01/100.html", "2026-02-01/101.html", "7.html", "8.html"]
    assert contents(second) == contents(build(project, "dataset", store=Store(tmp_path / "new")))
    samples = Samples(second.path, read_shard_index(second.path, "train", "val", "test"))
    images = {samples[n].id: samples[n].image for n in range(len(samples))}
    assert images["7"] == (tmp_path / "data/7.png").read_bytes() and "8" not in images


def test_a_damaged_memo_costs_only_time_and_gc_frees_an_old_one(project, home, read, cli):
    build(project, "corpus")
    [memo] = home.glob("store/_shared/*.db")
    memo.write_bytes(b"damaged" * 1000)
    read()
    assert build(project, "dataset").metrics["rows"] == 63 and len(read()) == 64
    assert str(memo) not in json.dumps(cli("gc", "--json").json)
    os.utime(memo, (0, time.time() - 40 * 86_400))
    assert cli("gc", "--delete").status == 0 and not memo.exists()


def test_align_starts_no_process_when_all_labels_have_boxes(tmp_path):
    runtime = {"devices": 2, "prefix": "sh -c 'touch started' sh"}
    file = write_project(tmp_path / "t.yaml", recipe="table", preset="smoke", runtime=runtime)
    assert build(file, "align").metrics == {"aligned": 0, "unaligned": 0}
    assert not (tmp_path / "started").exists()
