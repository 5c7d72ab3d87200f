"""The review page's server, without a browser."""

import json
from datetime import date
from pathlib import Path

import pytest

from ml.tables.cells import Cell
from ml.tables.table import Table
from pipelines.review.app import make_app
from pipelines.review.labels import Labels
from pipelines.review.queue import by_worth, gather
from tests.support import write_project
from tests.tables.pdfs import PRICES, pdf, prose, report, scan, table, turned


def opened(ready, name, document):
    Path(name).write_bytes(document)
    labels = Labels(Path("data"), lambda: date(2026, 3, 1), "train")
    [item] = gather(ready, Path(name), labels.earlier_ids(), None, pytest.fail)
    client = make_app(ready, [item], labels, "", None).test_client()
    return client, f"/tables/{item.id}", client.get(f"/tables/{item.id}").json["draft"]


@pytest.mark.parametrize("kind", ["typeset", "sideways", "askew"])
def test_an_accepted_table_is_saved_upright_and_is_not_shown_again(ready, kind):
    name, document = {
        "typeset": ("a b.pdf", pdf(report())),
        "sideways": ("a b.pdf", pdf(turned(table(PRICES, 200)))),
        "askew": ("a b.png", scan(pdf(report()), "PNG", degrees=2)),
    }[kind]
    client, url, draft = opened(ready, name, document)
    assert [cell["text"] for cell in client.post(f"{url}/text", json=draft).json][4:8] == PRICES[1]
    assert client.put(f"{url}/label", json=draft).status_code == 200
    [label] = Path("data/2026-03-01").glob("a-b-*.json")
    saved, read = json.loads(label.read_bytes()), ready.predict(label.with_suffix(".png"))
    assert saved["use"] == "train"
    assert [cell["text"] for cell in saved["cells"]] == [cell.text for cell in read.cells]
    assert saved["cells"][5]["text_box"] == pytest.approx(read.cells[5].text_box, abs=3)
    done = Labels(Path("data"), date.today, "train").earlier_ids()
    assert list(gather(ready, Path(name), done, None, pytest.fail)) == []
    client.delete(f"{url}/label")
    assert list(Path("data/2026-03-01").iterdir()) == []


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
    client, url, draft = opened(ready, "a.pdf", pdf(report()))
    assert client.get(f"{url}/picture", headers=headers).status_code == status
    assert client.put(f"{url}/label", json=draft, headers=headers).status_code == status
    assert not Path("data").exists()


def test_a_draft_that_is_no_table_is_refused_with_its_cause(ready):
    client, url, draft = opened(ready, "a.pdf", pdf(report()))
    for change, cause in (
        ({"cells": draft["cells"][1:]}, "no cell covers"),
        ({"xs": [9, 3]}, "cross"),
    ):
        answer = client.put(f"{url}/label", json=draft | change)
        assert answer.status_code == 400 and cause in answer.json["error"]
    assert not Path("data").exists()


def test_the_least_sure_comes_first_and_its_twin_waits_for_an_unlike_one():
    def grid(rows, columns, confidence):
        cells = (
            Cell(y, x, text="1", confidence=confidence) for y in range(rows) for x in range(columns)
        )
        return Table(rows, columns, tuple(cells))

    assert by_worth([grid(4, 4, 0.99), grid(4, 4, 0.5), grid(9, 2, 0.8), grid(4, 4, 0.4)]) == [
        3,
        2,
        1,
        0,
    ]


def test_a_project_without_a_folder_of_its_own_is_told_what_to_add(cli):
    result = cli("review", write_project(Path("p.yaml"), recipe="table"), "a.pdf")
    assert result.status == 1 and "{path: data/tables}" in result.err


def test_a_page_past_a_limit_costs_no_other_pages_tables(ready, monkeypatch):
    monkeypatch.setattr("ml.tables.pages.characters.MAX_PAGE_CHARACTERS", 1000)
    Path("a.pdf").write_bytes(
        pdf(table(PRICES, 200), report() + prose(560, 12), table(PRICES, 200))
    )
    warnings = []
    items = gather(ready, Path("a.pdf"), (), None, warnings.append)
    assert [item.scene.page for item in items] == [1, 3]
    assert len(warnings) == 1 and warnings[0].startswith("a.pdf, page 2: ")


def test_a_label_that_cannot_be_saved_again_stays_as_it_was(ready):
    client, url, draft = opened(ready, "a.pdf", pdf(report()))
    client.put(f"{url}/label", json=draft)
    [label] = Path("data").rglob("*.json")
    label.with_name(f".{label.stem}.png.partial").mkdir()
    assert client.put(f"{url}/label", json=draft).status_code != 200
    assert label.exists() and label.with_suffix(".png").exists()
