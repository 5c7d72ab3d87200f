"""No table that `review --test` saved is trained on, in any way, and nor is its document."""

import json
from datetime import date
from pathlib import Path

import pytest

from ml.datasets.stored import read_ids
from ml.engine import Context
from ml.recipes.table.data.pdf_text import usable_pages
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.pretraining.crops import Crops
from pipelines.review.app import make_app
from pipelines.review.labels import Labels
from pipelines.review.queue import gather
from tests.support import build, write_project
from tests.tables.pdfs import PRICES, pdf, report


@pytest.fixture
def project():
    Path("pile").mkdir()
    for name in "abc":
        pages = (report([*PRICES[:5], [f"Box {name * 9}{n}", "1", "2", "3"]]) for n in range(2))
        Path(f"pile/{name} 1.pdf").write_bytes(pdf(*pages))
    sources = {"tables": [{"path": "data"}, {"synthetic": 12}], "images": {"path": "pile"}}
    return write_project(Path("p.yaml"), recipe="table", preset="smoke", sources=sources)


def accept(ready, file, use, day, done=()):
    """Its first table that is not `done`."""
    labels = Labels(Path("data"), lambda: date(2026, 1, day), use)
    item = next(gather(ready, Path(file), done, None, pytest.fail))
    client = make_app(ready, [item], labels, "", None).test_client()
    draft = client.get(f"/tables/{item.id}").json["draft"]
    assert client.put(f"/tables/{item.id}/label", json=draft).status_code == 200
    return item.id, labels.saved[item.id]


@pytest.mark.parametrize("how", ["before the corpus", "after the corpus", "by an older release"])
def test_neither_pretraining_nor_the_reader_sees_a_test_tables_document(ready, project, how):
    accept(ready, "pile/c 1.pdf", "train", 1)
    if how == "after the corpus":
        assert build(project, "corpus").metrics["rows"] == 6
    _, label = accept(ready, "pile/a 1.pdf", "test", 1)
    if how == "by an older release":
        fields = json.loads(label.read_bytes())
        del fields["document"]
        label.write_text(json.dumps(fields))
    inputs = {n: build(project, n).path for n in ("dataset", "corpus", "left_out", "pdf_text")}
    context = Context(Path(), inputs)
    crops = [Crops(context, split, 32)._samples for split in ("train", "val")]
    for parts in (crops, [Samples(inputs["pdf_text"], usable_pages(context))]):
        assert sorted(part[n].id[0] for part in parts for n in range(len(part))) == list("bbcc")
    [tested] = read_shard_index(inputs["dataset"], "test")
    assert tested.ids.isdisjoint(read_ids(build(project, "beit").path / "pretrained_on.txt"))


def test_new_labels_redo_no_pretraining_that_has_none_of_the_test_tables(ready, project):
    accept(ready, "pile/a 1.pdf", "test", 1)
    first = build(project, "beit")
    accept(ready, "pile/b 1.pdf", "train", 2)
    accept(ready, "pile/c 1.pdf", "train", 2)
    assert build(project, "beit").key == first.key


def test_a_document_is_for_training_or_for_the_test_set(ready, project):
    first, _ = accept(ready, "pile/a 1.pdf", "test", 1)
    for use, offered in (("test", 1), ("train", 0)):
        done = Labels(Path("data"), date.today, use).earlier_ids()
        assert len(list(gather(ready, Path("pile/a 1.pdf"), done, None, pytest.fail))) == offered

    accept(ready, "pile/a 1.pdf", "train", 2, {first})  # as a colleague may, in another folder
    index = read_shard_index(build(project, "dataset").path, "train", "val", "test")
    assert [placed.split for placed in index if not placed.is_synthetic] == ["test", "test"]
