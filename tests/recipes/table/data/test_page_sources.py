"""Pages with boxes train `detector`, and PDFs serve for pretraining."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest
from PIL import Image

from ml.recipes.table.data.pages import boxes_of
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.metrics.boxes import match
from ml.recipes.table.synthetic.pages import generate_page
from tests.support import build, planned, state, write_project
from tests.tables.pdfs import PRICES, pdf, prose, report


def write_coco(folder, numbers, category="table", name="page{}.png", shift=0):
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number in numbers:
        image, boxes = generate_page(number)
        (folder / name.format(number)).write_bytes(image)
        images.append({"id": number, "file_name": name.format(number)})
        annotations += [
            {"image_id": number, "category_id": 1, "bbox": [x0 + shift, y0, x1 - x0, y1 - y0]}
            for x0, y0, x1, y1 in boxes
        ]
    categories = [{"id": 1, "name": category}]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))


def project(**sources):
    sources = {"tables": {"synthetic": 12}, **sources}
    settings = {"recipe": "table", "preset": "smoke", "runtime": {"isolate": False}}
    return write_project(Path("p.yaml").resolve(), sources=sources, **settings)


def test_the_detector_is_a_step_only_with_pages():
    assert "detector" not in planned(project())
    assert "detector" in planned(project(pages={"synthetic": 9}))


@pytest.mark.slow
def test_it_is_trained_tracked_scored_and_gated(cli, ready):
    write_coco(Path("pages/train"), range(8))
    write_coco(Path("pages/test"), range(8, 40))
    file = project(pages=[{"path": "pages"}, {"synthetic": 2}])
    more = "--set", "options.init_from=ready", "--json"
    result = cli("run", file, *more, "--set", "steps.detector.train.lr=0.5").json
    steps = result["steps"]
    run_id = json.loads(Path(steps["detector"]["path"], "step.json").read_text())["run_id"]
    assert "val_f1" in state().tracker.client.get_run(run_id).data.metrics
    assert Path(steps["model"]["path"], "detector").is_dir()
    assert Path(steps["evaluate"]["path"], "worst_pages.png").exists()
    scores = steps["evaluate"]["metrics"]
    pages = [(Image.open(f"pages/test/page{n}.png"), generate_page(n)[1]) for n in range(8, 40)]
    own = fmean(match(ready.detector.find(page), true).f1 for page, true in pages)
    assert scores["start/detection_f1"] == pytest.approx(own, abs=1e-3) and own > 0.5
    assert result["promoted"] == (scores["detection_f1"] >= scores["start/detection_f1"] - 0.01)


def test_pages_keep_their_boxes_and_those_of_a_document_share_a_split():
    for document in range(6):
        numbers = range(4 * document, 4 * document + 4)
        write_coco(Path(f"pages/{document}"), numbers, name=f"report{document}-page-{{}}.png")
    folder = build(project(pages={"path": "pages"}), "page_set").path
    index = read_shard_index(folder, "train", "val", "test")
    samples, splits = Samples(folder, index), defaultdict(set)
    for place, row in enumerate(index):
        document, _, number = Path(samples[place].id).stem.split("-")
        splits[document].add(row.split)
        true = sorted(generate_page(int(number))[1])
        assert boxes_of(samples[place]) == [pytest.approx(box) for box in true]
    assert [len(own) for own in splits.values()] == [1] * 6


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"category": "figure"}, "called table"), ({"shift": 5000}, "lies outside")],
)
def test_check_names_a_bad_label(cli, fault, cause):
    write_coco(Path("pages/good"), range(6))
    write_coco(Path("pages/bad"), range(6, 10), **fault)
    rejected = json.loads(cli("check", project(pages={"path": "pages"}), "--json").out)["rejected"]
    assert rejected
    assert all("bad/annotations.json" in r["file"] and cause in r["reason"] for r in rejected)


def test_the_tables_of_pdfs_are_cut_out_and_a_document_has_one_split():
    Path("pdfs").mkdir()
    for number in range(3):
        pages = (report([*PRICES[:5], [f"Box {number}{n}", "1", "2", "3"]]) for n in range(2))
        Path(f"pdfs/{number}.pdf").write_bytes(pdf(prose(90), *pages))
    folder = build(project(images={"path": "pdfs"}), "corpus").path
    index = read_shard_index(folder, "train", "val")
    samples, splits = Samples(folder, index), defaultdict(list)
    for place, row in enumerate(index):
        splits[samples[place].id[0]].append(row.split)
        assert 3.3 < samples[place].picture().width / samples[place].picture().height < 4
    assert sorted(splits.values()) == [["train"] * 2, ["train"] * 2, ["val"] * 2]
