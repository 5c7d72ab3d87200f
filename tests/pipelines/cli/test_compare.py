from pathlib import Path

import pytest
from selectolax.lexbor import LexborHTMLParser

from ml.recipes.table.synthetic import generate
from tests.support import ROOT, state, write_project

DICTATED = f"{ROOT / 'tests/engine/running/dictated_recipe.py'}:recipe"


def dictate(cli, samples=20, **model):
    steps = {"dataset": {"samples": samples}, "model": model}
    file = write_project(Path("p.yaml"), recipe=DICTATED, steps=steps)
    assert cli("run", file).status == 0
    return file


def test_both_are_scored_on_todays_samples_that_neither_has_seen(cli):
    dictate(cli, scores=[0.5, 0.5, 0.5, 0.9], trained_on=["s0"])
    file = dictate(cli, scores=[0.7, 0.7, 0.7, 0.8], pretrained_on=["s1", "s99"])
    file.write_text(file.read_text().replace("samples: 20", "samples: 42"))
    found = cli("compare", file, 1, "champion", "--json").json
    assert (found["a"], found["b"], found["samples"], found["left_out"]) == (1, 2, 40, 2)
    score = found["metrics"]["score"]
    assert (score["a"], score["b"]) == pytest.approx((0.6, 0.725))
    assert 0 < score["interval"][0] < score["gain"] < score["interval"][1]
    assert found["metrics"]["spread"]["gain"] == pytest.approx(0.3), "lower is better there"
    assert found["metrics"]["even/score"]["gain"] == pytest.approx(0.2)
    assert {change["sample"] for change in found["worse"]} == {f"s{n}" for n in range(3, 42, 4)}
    screen = cli("compare", file, "latest", 1, "--out", "page.html").out
    assert "30 got worse" in screen and "-0.1250" in screen
    assert "30 got worse" in Path("page.html").read_text()


def test_what_cannot_be_compared_says_why(cli):
    file = write_project(Path("p.yaml"), recipe=DICTATED, steps={"model": {"scores": [1]}})
    assert "no registered model yet" in cli("compare", file, 1, 2).err
    dictate(cli, samples=2, scores=[0.5], trained_on=["s0"])
    dictate(cli, samples=2, scores=[0.7], trained_on=["s1"])
    unknown = cli("compare", file, 1, "challanger")
    assert unknown.status == 2 and "no version 'challanger'" in unknown.err
    assert "no test sample is left" in cli("compare", file, 1, 2).err


@pytest.mark.slow
def test_the_gate_attaches_a_page_with_the_tables_side_by_side(cli, tmp_path):
    for number, split in enumerate(["test"] * 6 + ["val"]):
        (tmp_path / "mine" / split).mkdir(parents=True, exist_ok=True)
        image, table = generate(7000 + number, simple=True)
        (tmp_path / f"mine/{split}/<b>{number}.png").write_bytes(image)
        (tmp_path / f"mine/{split}/<b>{number}.html").write_text(table.to_html())
    settings = {"recipe": "table", "preset": "smoke", "options": {"pretrain": False}}
    sources = {"tables": [{"path": "mine"}, {"synthetic": 12}]}
    file = write_project(tmp_path / "p.yaml", **settings, sources=sources)
    cli("run", file)
    write_project(file, **settings, sources=sources, seed=1)
    assert "What got worse and better is in" in cli("run", file).out

    client = state().tracker.client
    version = client.get_model_version("p", "2")
    assert version.tags["trainwright.decision.page"] == f"runs:/{version.run_id}/comparison.html"
    attached = Path(client.download_artifacts(version.run_id, "comparison.html", tmp_path))
    found = cli("compare", file, 1, 2, "--json").json
    assert found["sources"]["mine"]["samples"] == 6
    assert attached.read_text() == Path(found["page"]).read_text()
    page = LexborHTMLParser(attached.read_text())
    changes = found["worse"] + found["better"]
    assert changes and [len(own.css("figure")) for own in page.css(".panels")] == [4] * len(changes)
    assert all(image.attributes["src"].startswith("data:") for image in page.css("img"))
    assert not page.css("h3 b") and any("<b>" in heading.text() for heading in page.css("h3"))
