import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image, ImageDraw

import trainwright
from ml.engine.store.store import Store
from ml.recipes.table.synthetic import generate
from tests.support import ROOT, build, texts

IMAGE, LABEL = generate(10_000)


@pytest.fixture
def evaluation(tmp_path_factory):
    """One store for all these tests, so that the model is trained once."""
    store = Store(tmp_path_factory.getbasetemp() / "trained")
    steps = ("model", "evaluate")
    return [build(ROOT / "configs/smoke.yaml", step, store=store).path for step in steps]


@pytest.fixture
def model(evaluation):
    Path("in").mkdir()
    Path("in/a.png").write_bytes(IMAGE)
    return evaluation[0]


def test_every_format_is_written_and_no_input_is_overwritten(cli, model):
    for kind in ("csv", "xlsx", "markdown", "json", "png"):
        assert cli("predict", model, "in", "--format", kind, "--out", "out").status == 0
    table = trainwright.load_model(model).predict(IMAGE)
    assert trainwright.Table.from_json(Path("out/a.json").read_text()) == table
    assert all(cell.box and 0 <= cell.confidence <= 1 for cell in table.cells)
    assert Path("out/a.md").read_text() == table.to_markdown()
    assert Path("out/a.csv").read_bytes().decode("utf-8-sig") == table.to_csv()
    assert openpyxl.load_workbook("out/a.xlsx").active.max_row == table.rows
    assert Image.open("out/a.png").size == Image.open("in/a.png").size
    assert cli("predict", model, "in", "--format", "png", "--out", "in").status == 2
    assert Path("in/a.png").read_bytes() == IMAGE


def test_a_batch_goes_on_past_a_bad_image_and_a_blank_grid_is_an_empty_table(model):
    grid = Image.new("L", (401, 121), "white")
    for x, y in ((x, y) for x in range(0, 400, 100) for y in range(0, 120, 30)):
        ImageDraw.Draw(grid).rectangle((x, y, x + 100, y + 30), outline=0)
    bad, blank, good = trainwright.load_model(model).predict_batch(["absent.png", grid, IMAGE])
    assert isinstance(bad, trainwright.InputError) and "absent.png" in str(bad)
    assert blank.cells == () and good.cells


def test_words_give_the_text_and_none_is_lost(cli, model):
    words = [{"text": f"字{n}", "bbox": c.text_box} for n, c in enumerate(LABEL.cells) if c.text]
    Path("words").mkdir()
    caption = {"text": "Caption", "bbox": [0, -90, 50, -80]}
    Path("words/a_words.json").write_text(json.dumps([*words, caption]))
    Path("in/b.png").write_bytes(IMAGE)
    result = cli("predict", model, "in", "--words", "words", "--format", "json")
    assert result.status == 1 and "b_words.json: No such file" in result.err
    table = json.loads(Path("predictions/a.json").read_text())
    placed = [text for cell in table["cells"] for text in cell["text"].split()]
    assert sorted(placed) == sorted(word["text"] for word in words)
    assert table["unplaced"] == [caption] and "'Caption'" in result.err


def test_the_report_needs_no_other_file_and_marks_wrong_cells(evaluation):
    page = (evaluation[1] / "report.html").read_text()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert all(part in page for part in ('class="wrong"', "data:image/webp", ">synthetic</th>"))


def test_the_report_names_its_model_and_explains_its_scores(evaluation):
    model, folder = evaluation
    page = (folder / "report.html").read_text()
    assert re.search(r"<h1>Evaluation of smoke\b.*\d{4}-\d\d-\d\d", page)
    assert f"<code>{model.name}</code>" in page
    assert "<dt>S-TEDS</dt><dd>The same for the rows" in page


def test_a_table_that_is_read_wrong_is_painted_red(evaluation):
    picture = np.asarray(Image.open(evaluation[1] / "median_and_worst.png").convert("RGB"), int)
    redness = picture[..., 0] - picture[..., 1]
    assert (redness > 20).sum() > 10 * (redness < -20).sum()


def test_evaluate_names_a_table_that_is_too_large_to_score_and_goes_on(monkeypatch):
    monkeypatch.setattr("ml.recipes.table.metrics.teds.MAX_TEDS_ELEMENTS", 1)
    events = []
    metrics = build(ROOT / "configs/smoke.yaml", "evaluate", events=events).metrics
    assert metrics["teds"] == 0
    assert texts(events).count("since it is not scored") == metrics["tables"] > 0
