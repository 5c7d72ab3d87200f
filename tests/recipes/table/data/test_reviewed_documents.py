"""No table that `review --test` saved is trained on, in any way, and nor is its document."""

import json
from datetime import date
from pathlib import Path

import pytest

from ml.datasets.stored import read_ids
from ml.engine import Context
from ml.recipes.table.data.pdf_text import usable_pages
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.formats.reviewed import PageLabel
from ml.recipes.table.pretraining.crops import Crops
from ml.tables.exports.pictures import open_image
from tests.pipelines.review.reviewing import Review
from tests.support import build, planned, write_project
from tests.tables.pdfs import PRICES, pdf, report


@pytest.fixture
def project():
    Path("pile").mkdir()
    for name in "abc":
        pages = (report([*PRICES[:5], [f"Box {name * 9}{n}", "1", "2", "3"]]) for n in range(2))
        Path(f"pile/{name} 1.pdf").write_bytes(pdf(*pages))
    sources = {"tables": [{"path": "data"}, {"synthetic": 12}], "images": {"path": "pile"}}
    return write_project(Path("p.yaml"), recipe="table", preset="smoke", sources=sources)


def accept(ready, file, use, day, number=1, folder="data"):
    with Review(ready, use, folder, date(2026, 1, day)) as review:
        return review.accept(file, number)


def as_release_0_2_saved_it(file):
    [table] = PageLabel.parse(file.read_bytes()).tables
    image, label = table.cut_from(open_image(file.with_suffix(".png")))
    for own in file.parent.glob(f"{file.stem}.*"):
        own.unlink()
    image.save(file.with_name("a-1-0123456789ab.png"))
    fields = {"use": "test", **json.loads(label.to_json())}
    file.with_name("a-1-0123456789ab.json").write_text(json.dumps(fields))


@pytest.mark.parametrize("how", ["before the corpus", "after the corpus", "by an older release"])
def test_neither_pretraining_nor_the_reader_sees_a_test_tables_document(ready, project, how):
    accept(ready, "c 1.pdf", "train", 1)
    if how == "after the corpus":
        assert build(project, "corpus").metrics["rows"] == 6
    label = accept(ready, "a 1.pdf", "test", 1)
    if how == "by an older release":
        as_release_0_2_saved_it(label)
    inputs = {n: build(project, n).path for n in ("dataset", "corpus", "left_out", "pdf_text")}
    context = Context(Path(), inputs)
    crops = [Crops(context, split, 32)._samples for split in ("train", "val")]
    for parts in (crops, [Samples(inputs["pdf_text"], usable_pages(context))]):
        assert sorted(part[n].id[0] for part in parts for n in range(len(part))) == list("bbcc")
    [tested] = read_shard_index(inputs["dataset"], "test")
    assert tested.ids.isdisjoint(read_ids(build(project, "beit").path / "pretrained_on.txt"))


def test_new_labels_redo_no_pretraining_that_has_none_of_the_test_tables(ready, project):
    accept(ready, "a 1.pdf", "test", 1)
    first = build(project, "beit")
    accept(ready, "b 1.pdf", "train", 2)
    accept(ready, "c 1.pdf", "train", 2)
    assert build(project, "beit").key == first.key


def test_a_document_is_for_training_or_for_the_test_set(ready, project):
    accept(ready, "a 1.pdf", "test", 1)
    for use, offered in (("test", 1), ("train", 0)):
        with Review(ready, use) as review:
            assert sum(name == "a 1.pdf" for name, _ in review.listed("waiting")) == offered

    accept(ready, "a 1.pdf", "train", 2, number=2, folder="colleague")
    Path("colleague/2026-01-02").rename("data/2026-01-02")
    index = read_shard_index(build(project, "dataset").path, "train", "val", "test")
    assert [placed.split for placed in index if not placed.is_synthetic] == ["test", "test"]


def test_pages_are_steps_only_where_a_model_is_fine_tuned_on_a_folder(ready, project):
    accept(ready, "a 1.pdf", "train", 1)
    started = "options.init_from=ready"
    assert "detector" in planned(project, started)
    assert "detector" not in planned(project)
    assert "detector" not in planned(project, started, "sources.tables=[{synthetic: 9}]")
