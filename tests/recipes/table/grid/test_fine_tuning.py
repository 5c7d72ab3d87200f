import io
from pathlib import Path

import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure

from ml.recipes.table.data.pdf_text import phrases_of
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.grid.fine_tuning import PACES
from ml.tables.vocabulary import Vocabulary
from tests.recipes.table.strategies import write_pubtabnet
from tests.support import build, open_project, planned, texts, write_project
from tests.tables.pdfs import pdf, prose, report, scan


def project(name="p", **settings):
    defaults = {"preset": "smoke", "options": {"pretrain": False}}
    return write_project(Path(f"{name}.yaml"), recipe="table", **defaults | settings)


def test_more_labels_get_more_steps_and_a_higher_rate():
    paces = [PACES["structure"].at(labels) for labels in (5, 100, 100_000)]
    assert paces == [(150, 5.6e-4), (300, 1e-3), (2000, 2e-3)]


def test_the_cpu_preset_leaves_both_open_only_with_a_starting_point():
    started = open_project(project(preset="cpu", options={"init_from": "ready"}))
    fresh = open_project(project(preset="cpu"))
    for part in ("structure", "cell"):
        assert (started.configs[part].train.max_steps, started.configs[part].train.lr) == (
            None,
            None,
        )
        assert fresh.configs[part].train.max_steps and fresh.configs[part].train.lr


def test_a_quarter_of_a_fine_tuning_is_synthetic_even_if_the_project_names_none():
    start = build(project("first"), "model").path
    write_pubtabnet(Path("data"), range(100, 106))
    write_pubtabnet(Path("data"), range(106, 108), "val")
    write_pubtabnet(Path("data"), range(108, 110), "test")
    settings = {"sources": {"tables": {"path": "data"}}, "options": {"init_from": str(start)}}
    file, events = project(steps={"structure": {"train": {"lr": None}}}, **settings), []
    assert build(file, "structure", events=events).metrics["samples"] == 6 + 2
    assert "for 6 labels: lr 0.00056" in texts(events)


def with_pdfs(**documents):
    Path("pdfs").mkdir()
    for name, document in documents.items():
        Path(f"pdfs/{name}.pdf").write_bytes(document)
    return project(sources={"images": {"path": "pdfs"}})


def test_only_a_sound_text_layer_teaches_the_reader():
    assert "pdf_text" not in planned(project())
    garbled = pdf(report(font="Garbled").replace("/Plain", "/Garbled"))
    file = with_pdfs(
        sound=pdf(report()), garbled=garbled, scan=scan(pdf(prose(90)), "PDF"), torn=b"%PDF-"
    )
    events = []
    folder = build(file, "pdf_text", events=events).path
    pages = Samples(folder, read_shard_index(folder, "train"))
    assert [pages[number].id for number in range(len(pages))] == ["sound.pdf, page 1"]
    boxes = {phrase.text: phrase.box for phrase in phrases_of(pages[0])}
    assert boxes["Office chair"][0] == pytest.approx(3 * 77 + 6, abs=4) and "$5,292.16" in boxes
    assert "torn.pdf teaches the reader nothing" in texts(events)


def test_the_reader_gets_the_letters_and_the_phrases_of_the_pdfs():
    figure = Figure((8, 11))
    for line in range(12):
        figure.text(0.1, 0.9 - line / 40, "Выручка отдела продаж за год")
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(file := io.BytesIO(), format="pdf")
    without = build(project("without"), "cell")
    outcome = build(with_pdfs(russian=file.getvalue()), "cell")
    assert "ж" in set(Vocabulary.load(outcome.path).tokens) - set(
        Vocabulary.load(without.path).tokens
    )
    assert outcome.metrics["samples"] > without.metrics["samples"] + 100
