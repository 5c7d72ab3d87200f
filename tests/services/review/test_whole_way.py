"""The real command: correct, retrain, and reopen the page with the new champion."""

from pathlib import Path

import trainwright
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.tables.networks import READY
from tests.pipelines.review.reviewing import Review, pile
from tests.support import family, free_port, listening, start, wait_for, write_project
from tests.tables.pdfs import PRICES, pdf, prose, report, scan, table, texts, turned

ROADS = [["Town", "Road", "Length"], ["Leeds", "A61", "14.5"], ["York", "A19", "8.25"]]
MARKUP = "<img src=x onerror=alert(1)>=SUM(A1)"


def test_a_correction_outlasts_a_crash_is_trained_on_and_is_there_for_the_champion(
    ready, visit, cli
):
    def serve():
        process = start("review", project, "pile", "--port", port, log=Path("log"))
        wait_for(lambda: "Ctrl-C" in Path("log").read_text() or process.poll(), "the page")
        assert listening(family(process.pid)) == {"127.0.0.1"}, Path("log").read_text()
        return process

    port = free_port()
    project = write_project(
        Path("p.yaml"),
        recipe="table",
        preset="smoke",
        sources={"tables": [{"path": "data"}, {"synthetic": 6, "simple": True}]},
        options={"init_from": "ready"},
        steps={"cell": {"train": {"max_steps": 0}}, "structure": {"train": {"lr": 1e-5}}},
        runtime={"isolate": False},
    )
    pile(tested=pdf(turned(table(ROADS, 200)), prose(90, 9), table(PRICES[::-1], 300)))
    with Review(ready, "test") as review:
        for number in (1, 2):
            review.accept("tested.pdf", number)
        page = review.open("tested.pdf", 3)
        page["sheet"]["tables"][0]["rejected"] = True
        review.post("accept", page)

    pile(trained=pdf(report(), prose(90, 20)))
    server = serve()
    tab = visit(f"http://127.0.0.1:{port}")
    tab.shows(PRICES)
    tab.press("ArrowDown")
    tab.type(f"{MARKUP}\n")
    server.kill()
    server.wait()
    server = serve()
    tab.reload()
    tab.shows(corrected := [PRICES[0], [MARKUP, *PRICES[1][1:]], *PRICES[2:]])
    tab.leave()
    tab.says("#accept-label", "Confirm: no table")
    tab.leave()
    server.terminate()
    assert server.wait(30) == 0

    steps = cli("run", project, "--json").json["steps"]
    dataset = Path(steps["dataset"]["path"])
    [placed] = [p for p in read_shard_index(dataset, "train") if not p.is_synthetic]
    label = Samples(dataset, [placed])[0].label()
    assert placed.usable_grid and texts(label) == corrected
    assert all(cell.box and cell.text_box for cell in label.cells)
    assert steps["document_pages"]["metrics"] == {"train_rows": 2, "val_rows": 0, "test_rows": 3}
    weights = "detector/weights.safetensors"
    assert Path(steps["model"]["path"], weights).read_bytes() != (READY / weights).read_bytes()
    scores = steps["evaluate"]["metrics"]
    assert (scores["pages"], scores["start/tables_right"]) == (3, 1)
    assert scores["start/false_tables"] == 1 / 3
    # One test table cannot convince the gate.
    assert cli("promote", project, "--version", 1).status == 0

    pile(new=(new := scan(pdf(table(ROADS[::-1], 100)), "PDF")))
    serve()
    tab = visit(f"http://127.0.0.1:{port}")
    tab.says("#model", "the champion, version 1")
    [extracted] = trainwright.load_model("models:/p@champion").extract(new)
    tab.shows(texts(extracted))
    shown = tab.page.evaluate("fetch(`pages/${location.hash.slice(1)}`).then((own) => own.json())")
    confidences = [cell["confidence"] for cell in shown["sheet"]["tables"][0]["cells"]]
    assert confidences == [cell.confidence for cell in extracted.cells]
    assert confidences != [cell.confidence for cell in ready.extract(new)[0].cells]
    tab.reopen("accepted", "trained.pdfPage 1")
    tab.shows(corrected)
