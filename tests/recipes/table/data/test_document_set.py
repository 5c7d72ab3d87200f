"""The source `documents`, from its files to the gate."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
from PIL import Image

from ml.recipes.table.data import document_set
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.metrics.pages import score_page
from ml.tables.cells import Cell
from ml.tables.table import Table
from tests.pipelines.review.reviewing import pile
from tests.recipes.table.data.test_reviewed_documents import accept
from tests.recipes.table.documents.tagged import LEFT, paragraph, table, tagged_pdf
from tests.support import build, open_project, texts, write_project
from tests.tables.pdfs import PRICES, pdf, report

SPLITS = ("train", "val", "test")


def write(name, template, number=0):
    """A page with a table, and one without. Those of one template differ only in their figures."""
    rows = [
        PRICES[0],
        *(
            [row[0], *(f"{template + 1}{number}{y}{x}" for x in range(3))]
            for y, row in enumerate(PRICES[1 : 3 + template % 4])
        ),
    ]
    file = Path("documents", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(
        tagged_pdf([paragraph(90, template), table(rows)], [paragraph(90, 100 + template, 9)])
    )


def project(more=None, **sources):
    sources = {"documents": {"path": "documents"}, **sources}
    settings = {"recipe": "table", "preset": "smoke", **(more or {})}
    return write_project(Path("p.yaml").resolve(), sources=sources, **settings)


def splits_by_name(folder, index):
    samples, splits = Samples(folder, index), defaultdict(set)
    for number, placed in enumerate(index):
        splits[samples[number].id.partition("-")[0]].add(placed.split)
    return splits


def test_documents_stand_in_for_tables_and_decide_promotion():
    alone = open_project(project())
    assert (list(alone.sources), alone.metric) == (["documents"], "tables_right")
    assert {"corpus", "beit", "detector", "evaluate"} <= set(alone.steps)
    assert "pdf_text" in open_project(project(images={"path": "scans"})).steps
    without = open_project(write_project(Path("q.yaml"), recipe="table", preset="smoke"))
    assert without.metric == "teds" and not {"document_set", "detector"} & set(without.steps)


def test_a_document_and_the_near_copies_of_its_template_share_a_split():
    for template in range(8):
        for number in range(3):
            write(f"t{template}-{number}.pdf", template, number)
    file = project()
    documents, dataset, pages, corpus = (
        build(file, step).path for step in ("document_set", "dataset", "document_pages", "corpus")
    )
    of_tables = splits_by_name(dataset, read_shard_index(dataset, *SPLITS))
    assert of_tables == splits_by_name(documents / "pages", read_shard_index(pages, *SPLITS))
    assert sorted(set(map(tuple, of_tables.values()))) == [("test",), ("train",), ("val",)]
    pretrained = splits_by_name(corpus, read_shard_index(corpus, *SPLITS))
    assert set(pretrained) == {name for name, own in of_tables.items() if own == {"train"}}

    sample = Samples(dataset, read_shard_index(dataset, "train"))[0]
    looks = {sample.training_picture(seed).tobytes() for seed in range(20)}
    assert sample.picture().tobytes() in looks and 2 < len(looks) < 15


def test_the_documents_of_a_single_template_are_split_one_by_one():
    for number in range(5):
        write(f"{number}.pdf", 0, number)
    events = []
    metrics = build(project(), "dataset", events=events).metrics
    assert metrics["train_rows"] and metrics["test_rows"] and "one by one" in texts(events)


def test_a_document_with_a_reviewed_test_table_trains_nothing(ready):
    for template in range(6):
        write(f"t{template}-0.pdf", template)
    before = build(project(), "dataset").path
    index = read_shard_index(before, "train")
    name = min(splits_by_name(before, index))
    pile(reviewed=Path(f"documents/{name}-0.pdf").read_bytes())
    accept(ready, "reviewed.pdf", "test", 1)
    file = project(tables={"path": "data"})
    dataset, pages = (build(file, step).path for step in ("dataset", "document_pages"))
    assert splits_by_name(dataset, read_shard_index(dataset, *SPLITS))[name] == {"test"}
    shards = build(file, "document_set").path / "pages"
    tagged = [page for page in read_shard_index(pages, *SPLITS) if page.source >= 0]
    assert splits_by_name(shards, tagged)[name] == {"test"}


def test_only_new_files_are_read(monkeypatch):
    def noted(data, *more):
        with Path("read.txt").open("a") as file:
            file.write("x")
        return read(data, *more)

    read = document_set.read_document
    monkeypatch.setattr(document_set, "read_document", noted)
    for template in range(2):
        write(f"{template}.pdf", template)
    build(project(), "document_set")
    write("2.pdf", 2)
    Path("documents/0.pdf").rename("documents/renamed.pdf")
    assert build(project(), "document_set").metrics["documents"] == 3
    assert Path("read.txt").read_text() == "xxx"


def test_check_counts_and_draws_what_is_set_aside_and_it_stops_nothing(cli, monkeypatch):
    monkeypatch.setattr("ml.recipes.table.documents.document.MOST_PAGES", 2)
    for template in range(3):
        write(f"{template}.pdf", template)
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >> /Root"
    files = {
        "titled": (
            tagged_pdf([table([["Bought", *[LEFT] * 3], *PRICES])]),
            "page 1 has a title as a row",
        ),
        "untagged": (pdf(report()), "it has no tags"),
        "torn": (pdf(report())[:300], "damaged"),
        "locked": (
            tagged_pdf([table(PRICES)]).replace(b"/Root", lock.encode()),
            "needs a password",
        ),
        "huge": (tagged_pdf(*[[paragraph(90)]] * 3), "above the limit"),
    }
    for name, (data, _) in files.items():
        Path(f"documents/{name}.pdf").write_bytes(data)
    result = cli("check", project(), "--json", "--export", "out")
    reasons = {Path(item["file"]).stem: item["reason"] for item in result.json["rejected"]}
    assert reasons.keys() == files.keys() and result.status == 0
    assert all(cause in reasons[name] for name, (_, cause) in files.items())
    assert result.json["statistics"]["pages_set_aside"] == {"a title as a row": 1}
    drawn = list(Path("out/pages").glob("*/*.png"))
    assert sorted(file.parent.name for file in drawn) == [
        *["accepted"] * 3,
        *["accepted-without-a-table"] * 3,
        "set-aside-for-a-title-as-a-row",
    ]
    assert all(file.name in Path("out/pages/index.html").read_text() for file in drawn)
    assert Image.open(drawn[0]).height > 1000
    assert build(project(), "dataset").metrics["rows"] == 3


def test_a_table_is_wholly_right_by_its_letters_digits_and_places():
    def grid(rows, top=0):
        cells = (
            Cell(y, x, text=words, box=(x, top + y, x + 1, top + y + 1))
            for y, row in enumerate(rows)
            for x, words in enumerate(row)
        )
        return Table(len(rows), len(rows[0]), tuple(cells))

    true = [grid([["Oﬃce", "1,200"], ["Desk", "35"]])]
    padded = grid([["Of fice", "$", "1.200"], ["", "", "-"], ["Desk", "", "35"]])
    assert score_page([padded], true) == ([True], 0)
    assert score_page([grid([["Office", "1,200"], ["Desk 35", ""]])], true) == ([False], 0)
    assert score_page([grid([["a", "b"]], top=50)], true) == ([False], 1)


@pytest.mark.slow
def test_the_gate_judges_whole_pages_and_the_report_shows_the_worst(cli):
    for template in range(6):
        write(f"{'test' if template < 2 else 'train'}/{template}.pdf", template)
    steps = {name: {"train": {"max_steps": 0}} for name in ("structure", "cell", "detector")}
    steps["layout"] = {"train": {"lr": 20.0}}  # at which its decay wipes the weights
    run = cli("run", project({"options": {"init_from": "ready"}, "steps": steps}), "--json")
    result = run.json
    assert "tables_right" in run.err
    evaluation = result["steps"]["evaluate"]
    metrics, folder = evaluation["metrics"], Path(evaluation["path"])
    assert (metrics["start/tables_right"], metrics["start/false_tables"]) == (1, 0)
    assert metrics["tables_right"] < 1 and not result["promoted"]
    [scores] = (json.loads(own.read_bytes()) for own in folder.glob("*sample*.json"))
    assert (len(scores["tables_right"]), len(scores["false_tables"])) == (2, 4)
    assert "0 of 1 tables right" in (folder / "report.html").read_text()
