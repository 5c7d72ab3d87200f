"""The review page's server, without a browser."""

import hashlib
import io
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.formats.reviewed import PageLabel
from ml.tables.cells import Cell
from ml.tables.exports.pictures import open_image
from ml.tables.model import TableModel
from ml.tables.table import Table
from pipelines.review.order import by_worth, profile_of
from tests.pipelines.review.reviewing import Review, labels, pile, rows_of
from tests.support import ROOT, build, write_project
from tests.tables.pdfs import PRICES, pdf, prose, report, scan, table, text, texts, turned

OTHER = [["Town", "Road", "Length"], ["Leeds", "A61", "14.5"], ["York", "A19", "8.25"]]


def retype(page, text, table=0, cell=4):
    page["sheet"]["tables"][table]["cells"][cell].update(text=text, typed=True)
    return page


def test_a_page_shows_what_extract_gives_and_its_tables_are_saved_upright(ready):
    documents = {
        "typeset.pdf": pdf(report()),
        "sideways.pdf": pdf(turned(table(PRICES, 200))),
        "askew.png": scan(pdf(report()), "PNG", degrees=2),
    }
    pile(**documents)
    with Review(ready) as review:
        for name, document in documents.items():
            page = review.open(name)
            [draft], [extracted] = page["sheet"]["tables"], ready.extract(document)
            shown = [(cell["text"], cell["confidence"]) for cell in draft["cells"]]
            assert shown == [(cell.text, cell.confidence) for cell in extracted.cells]
            [read] = review.client.post(f"/pages/{page['id']}/cells", json=page["sheet"]).json
            assert [cell["text"] for cell in read[4:8]] == PRICES[1]

            if not draft["quarters"]:
                box = [draft["xs"][0] - 4, draft["ys"][0] - 4, draft["xs"][-1], draft["ys"][3]]
                asked = {"sheet": page["sheet"], "box": box}
                drawn = review.client.post(f"/pages/{page['id']}/table", json=asked).json
                assert rows_of(drawn)[1:] == PRICES[1:3]

            file = review.accept(name)
            [saved] = PageLabel.parse(file.read_bytes()).tables
            image, label = saved.cut_from(open_image(file.with_suffix(".png")))
            again = ready.recogniser.read(image, is_upright=True)
            assert texts(label)[1] == texts(again)[1] == PRICES[1]
            assert label.cells[5].box == pytest.approx(again.cells[5].box, abs=12)
    with Review(ready) as review:
        assert not review.listed("waiting") and len(review.listed("accepted")) == 3


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.test"}, 400),
    ],
)
def test_another_origin_can_neither_read_nor_write(ready, headers, status):
    pile(a=pdf(prose(90)))
    with Review(ready) as review:
        page = review.open("a.pdf")
        picture = review.client.get(f"/pages/{page['id']}/picture", headers=headers)
        assert picture.status_code == review.post("accept", page, **headers).status_code == status
    assert not labels()


def test_what_is_no_label_is_refused_with_its_cause_and_the_saved_one_stays(ready, monkeypatch):
    pile(a=pdf(report()))
    with Review(ready) as review:
        review.accept("a.pdf")
        page = review.open("a.pdf")
        [draft] = page["sheet"]["tables"]
        blank = [cell | {"text": ""} for cell in draft["cells"]]
        for tables, cause in (
            ([draft | {"cells": draft["cells"][1:]}], "no cell covers"),
            ([draft | {"xs": [9, 3]}], "cross"),
            ([draft | {"cells": blank}], "table 1 has no text"),
            ([draft | {"ys": [y + 9000 for y in draft["ys"]]}], "outside the page"),
            ([draft, draft], "tables 1 and 2 lie on each other"),
        ):
            answer = review.post("accept", page | {"sheet": page["sheet"] | {"tables": tables}})
            assert answer.status_code == 400 and cause in answer.json["error"]
        Path("data/.review/replaced").touch()  # where a folder is needed
        assert review.post("accept", retype(page, "Stool")).status_code == 500
    assert labels() == {("a.pdf", 1): [PRICES]}


def test_the_least_sure_comes_first_and_its_twin_waits_for_an_unlike_one():
    def grid(rows, columns, confidence):
        cells = (
            Cell(y, x, text="1", confidence=confidence) for y in range(rows) for x in range(columns)
        )
        return profile_of(Table(rows, columns, tuple(cells)))

    tables = [grid(4, 4, 0.99), grid(4, 4, 0.5), grid(9, 2, 0.8), grid(4, 4, 0.4)]
    assert list(by_worth(tables)) == [3, 2, 1, 0]
    assert list(by_worth(tables[:3], taken=tables[3:])) == [2, 1, 0]


def test_a_project_without_a_folder_of_its_own_is_told_what_to_add(cli):
    result = cli("review", write_project(Path("p.yaml"), recipe="table"), "a.pdf")
    assert result.status == 1 and "{path: data/tables}" in result.err


def test_a_page_past_a_limit_costs_no_other_pages_tables(ready, monkeypatch):
    monkeypatch.setattr("ml.tables.pages.characters.MAX_PAGE_CHARACTERS", 1000)
    pile(a=pdf(table(PRICES, 200), report() + prose(560, 12), table(PRICES, 200)))
    with Review(ready) as review:
        assert list(review.listed("waiting")) == [("a.pdf", 1), ("a.pdf", 3)]
        workbook = review.client.get(f"/pages/{review.open('a.pdf')['id']}/workbook")
    assert workbook.headers["Lacking-Pages"] == "1"
    assert len(review.warnings) == 1 and review.warnings[0].startswith("pile/a.pdf, page 2: ")


def test_work_stays_with_its_table_when_the_file_is_renamed_and_the_finder_changes(ready):
    class Lower:
        """It misses the upper table, so that the other is now the first."""

        layout, gives_grids = None, False

        def find(self, page):
            return [box for box in ready.detector.find(page) if box[1] > page.height / 3]

    document = pdf(table(PRICES, 100) + prose(280) + table(OTHER, 400))
    pile(a=document)
    with Review(ready) as review:
        assert review.post("draft", retype(review.open("a.pdf"), "Stool")).status_code == 200
    Path("pile/a.pdf").rename("pile/b.pdf")
    champion = TableModel(lambda _: ready.recogniser, lambda _: Lower())
    assert list(map(texts, champion.extract(document))) == [OTHER]
    with Review(champion) as review:
        upper, lower = map(rows_of, review.open("b.pdf")["sheet"]["tables"])
    assert (upper[1][0], lower) == ("Stool", OTHER)


def test_a_date_that_is_read_right_is_in_no_doubt_whichever_comes_first(ready):
    rows = [["Date", "Payee", "Amount"], *([f"0{n}/02/2026", "Metro", "4.50"] for n in range(3, 8))]
    pile(a=pdf(report(rows)))
    with Review(ready) as review:
        [draft] = review.open("a.pdf")["sheet"]["tables"]
        assert rows_of(draft) == rows
        assert not any(cell["doubt"] for cell in draft["cells"])
        draft["cells"][3]["text"] = "33/02/2026"
        doubts = review.client.post("/doubts", json=draft).json
    assert list(filter(None, doubts)) == ["Kept as text: there is no such date."]


def test_two_servers_on_one_source_do_not_overwrite_each_other(ready):
    pile(a=pdf(report(), prose(90)))
    with Review(ready) as one, Review(ready, "test") as other:
        mine, theirs = retype(one.open("a.pdf"), "Mine"), retype(other.open("a.pdf"), "Theirs")
        assert one.post("accept", mine, "one").status_code == 200
        assert other.post("accept", theirs, "other").status_code == 409
        versions = other.client.get(f"/pages/{mine['id']}/versions").json
        assert not other.listed("waiting"), "its document is now for training"
    kept = [(v["kind"], rows_of(v["sheet"]["tables"][0])[1][0]) for v in versions]
    assert kept == [("conflict", "Theirs"), ("accepted", "Mine"), ("model", "Office chair")]
    assert labels()["a.pdf", 1][0][1][0] == "Mine"


def test_the_workbook_is_that_of_extract_with_the_corrections_in_it(ready, cli):
    def sheets(data):
        book = openpyxl.load_workbook(io.BytesIO(data))
        return {sheet.title: [list(row) for row in sheet.values] for sheet in book}

    rows = [[f"Item {n}", str(n), "2", f"{n}.50"] for n in range(40)]
    pile(a=pdf(table([PRICES[0], *rows[:30]], 100), table([PRICES[0], *rows[30:]], 60)))
    assert cli("extract", "pile/a.pdf").status == 0
    expected = sheets(Path("predictions/a.xlsx").read_bytes())
    [joined] = (own for own in expected.values() if len(own) > 40)
    next(row for row in joined if row[0] == "Item 30")[0] = "=1+1"
    with Review(ready) as review:
        review.accept("a.pdf")
        page = retype(review.open("a.pdf", 2), "=1+1")
        review.post("draft", page)
        assert sheets(review.client.get(f"/pages/{page['id']}/workbook").data) == expected


def test_a_page_is_kept_as_a_pdf_that_reads_as_its_document_does(ready):
    hidden = f"/OC /Off BDC {text('999', 330, 234)} EMC\n"
    pile(a=pdf(prose(90), report() + hidden, table(OTHER, 200)))
    with Review(ready) as review:
        file = review.accept("a.pdf", 2)
    [alone] = ready.extract(file.with_suffix(".pdf"))
    assert (texts(alone), alone.parts[0].page) == (PRICES, 1)


def test_the_labels_of_release_0_2_are_listed_opened_changed_and_trained_on(ready):
    with tarfile.open(ROOT / "tests/release/kept/0.2.0/home.tar.xz") as home:
        home.extractall(".", [m for m in home if "labels/2026-03-01/" in m.name], filter="data")
    # Those are of images that were not kept, so one more is named as that release named them.
    pile(a=(document := pdf(report(), table(OTHER, 200))))
    name = hashlib.sha256(f"{hashlib.sha256(document).hexdigest()} 1 1".encode()).hexdigest()[:12]
    for file in list(Path("labels/2026-03-01").glob("1-*")):
        file.rename(file.with_name(f"a-{name}{file.suffix}"))
    [trained] = Path("labels/2026-03-01").glob("0-*.json")
    before = Table.from_json(trained.read_text())
    with Review(ready, folder="labels") as review:
        assert not review.listed("waiting"), "the document has a test table"
        assert list(review.listed("accepted")) == [("0", 0), ("a", 0)]
        page = review.open("0", 0)
        assert rows_of(page["sheet"]["tables"][0]) == texts(before)
        assert review.client.get(f"/pages/{page['id']}/picture").status_code == 200
        assert review.post("withdraw", page).json["status"] == "withdrawn"
        assert review.post("accept", retype(page, "Changed", cell=0)).json["status"] == "accepted"
    with Review(ready, "test", folder="labels") as review:
        assert list(review.listed("waiting")) == [("a.pdf", 2)]
    sources = {"tables": [{"path": "labels"}, {"synthetic": 6}]}
    project = write_project(Path("p.yaml"), recipe="table", preset="smoke", sources=sources)
    dataset = build(project, "dataset").path
    [own] = [placed for placed in read_shard_index(dataset, "train") if not placed.is_synthetic]
    changed = replace(before, cells=(replace(before.cells[0], text="Changed"), *before.cells[1:]))
    assert own.usable_grid and texts(Samples(dataset, [own])[0].label()) == texts(changed)
    assert json.loads(next(Path("labels").glob("2026*/0-*.json")).read_bytes())["use"] == "train"
