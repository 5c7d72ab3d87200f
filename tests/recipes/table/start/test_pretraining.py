"""Pretrain once, and use it everywhere."""

import io
import shutil
from pathlib import Path

import dagster as dg
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from ml.engine.base.errors import InputError, ProjectError
from ml.recipes.table.synthetic import generate
from pipelines.orchestration.instance import open_instance
from tests.recipes.table.strategies import write_pubtabnet
from tests.support import build, open_project, planned, state, texts, write_project
from trainwright.definitions import for_projects

SCANS = {"path": "scans"}
UNLABELLED = {"images": SCANS, "tables": []}


@pytest.fixture(autouse=True)
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(20, 24):
        (tmp_path / f"scans/{number}.png").write_bytes(generate(number)[0])


def project(name, **settings):
    return write_project(Path(f"{name}.yaml").resolve(), recipe="table", preset="smoke", **settings)


def labelled(name, train, test):
    write_pubtabnet(Path(name), train)
    write_pubtabnet(Path(name), test, split="test")
    return {"path": name}


def test_images_without_labels_run_to_beit_by_every_way(cli):
    file = project("scans", sources=UNLABELLED, schedule="@daily")
    assert cli("check", file, "--json").json["accepted"] == 4
    steps = list(cli("plan", file, "--json").json["steps"])
    assert steps == ["images", "corpus", "left_out", "vqvae", "beit"]
    run = cli("run", file)
    assert run.status == 0 and "beit is in " in run.out
    backfill = cli("backfill", file, "--from", "2026-03-01", "--to", "2026-03-01")
    assert backfill.out == "2026-03-01  nothing to build\n"
    assert cli("gc", "--json").json["items"] == []
    assert "has no step 'model'" in cli("run", file, "--select", "model").err

    definitions = for_projects([file])
    repository, now = definitions.get_repository_def(), open_project(file).today()
    with open_instance(state().home) as instance:
        moment = dg.DailyPartitionsDefinition("2026-01-01").start_time_for_partition_key(str(now))
        with dg.build_schedule_context(instance, moment, repository_def=repository) as context:
            tick = definitions.resolve_schedule_def("scans_schedule").evaluate_tick(context)
    assert tick.skip_message.startswith("Nothing has changed")


@pytest.mark.parametrize(
    "settings",
    [{"sources": {"tables": []}}, {"sources": UNLABELLED, "options": {"pretrain": False}}],
)
def test_no_labels_and_no_pretraining_is_an_error(settings):
    with pytest.raises(ProjectError, match=r"sources\.tables: is empty"):
        open_project(project("p", **settings))


@pytest.mark.parametrize("architecture", ["grid", "unitable"])
def test_another_project_starts_from_it_and_knows_its_images(tmp_path, home, architecture):
    options = {"architecture": architecture}
    wider = "steps.beit.encoder.width=24"
    made = build(project("scans", sources=UNLABELLED, options=options), "beit", wider).path
    pretraining = shutil.copytree(made, tmp_path / "pretraining")
    shutil.rmtree(home / "store")
    shutil.rmtree(tmp_path / "scans")

    file = project(
        "tuned",
        sources={"tables": labelled("data", range(5), [6, 20])},
        options=options | {"init_from": "pretraining"},
        steps={"structure": {"train": {"max_steps": 0}}},
    )
    assert not {"images", "corpus", "vqvae", "beit"} & set(open_project(file).names())
    events = []
    evaluation = build(file, "evaluate", events=events)
    assert "these sizes come from options.init_from" in texts(events)
    assert "1 test images were in the pretraining corpus" in texts(events)
    assert not evaluation.record.checks["test_set_unseen"]["passed"]

    model = build(file, "model").path
    seen = [(f / "pretrained_on.txt").read_text().split() for f in (pretraining, model)]
    assert len(seen[0]) == 4 and seen[0] == seen[1]
    before, after = (
        load_file(f / "weights.safetensors") for f in (pretraining, model / "structure")
    )
    encoder = [name for name in after if name.startswith("model.encoder.")]
    assert encoder and all(torch.equal(before[name], after[name]) for name in encoder)


def test_a_pretraining_that_is_not_whole_is_refused(tmp_path):
    outcome = build(project("scans", sources=UNLABELLED), "beit")
    copy = shutil.copytree(outcome.path, tmp_path / "pretraining")
    file = project("tuned", options={"init_from": "pretraining"})
    with pytest.raises(ProjectError, match="set architecture: grid"):
        open_project(file, "options.architecture=unitable")
    (copy / "weights.safetensors").write_bytes(b"torn")
    with pytest.raises(InputError, match="pretraining is damaged"):
        build(file, "start")
    (copy / "pretrained_on.txt").unlink()
    with pytest.raises(ProjectError, match=r"lacks pretrained_on\.txt"):
        open_project(file)
    (copy / "architecture.json").unlink()
    with pytest.raises(ProjectError, match="no `beit` that lists its images"):
        open_project(file)


def test_projects_share_a_pretraining_unless_a_test_image_is_among_its_images(cli):
    def pretrain(name, tables):
        file = project(name, sources={"tables": tables, "images": SCANS})
        return cli("run", file, "--select", "beit", "--json")

    first = pretrain("first", [])
    key = first.json["steps"]["beit"]["key"]
    second = pretrain("second", labelled("second", range(5), [6]))
    assert second.steps("built") == {"images", "corpus", "tables", "dataset", "left_out"}
    assert second.json["steps"]["beit"]["key"] == key
    debugged = cli(
        "run", "second.yaml", "--select", "beit", "--set", "runtime.debug=true", "--json"
    )
    assert {"vqvae", "beit"} <= debugged.steps("cached")

    tables = labelled("third", range(5), [21])
    resaved = io.BytesIO()
    Image.open("third/test/21.png").convert("RGB").save(resaved, "JPEG", quality=90)
    Path("third/test/21.png").write_bytes(resaved.getvalue())
    third = pretrain("third", tables)
    assert third.steps("built") >= {"corpus", "vqvae", "beit"}
    assert third.json["steps"]["corpus"]["metrics"] == {"rows": 3, "left_out": 1}

    # The shared work outlives the project that made it.
    shutil.rmtree(state().store.note("first", ""))
    assert cli("gc", "--delete").status == 0
    outcome = planned(Path("second.yaml"))["beit"]
    assert (outcome.status, outcome.key) == ("cached", key)


def test_a_run_of_dagsters_own_shares_it_too():
    build(project("first", sources=UNLABELLED), "beit")
    file = project("second", sources={"tables": labelled("data", range(5), [6]), "images": SCANS})
    selection = [dg.AssetKey(["second", name]) for name in open_project(file).names("beit")]
    job = for_projects([file]).resolve_job_def("second_train")
    result = job.execute_in_process(partition_key="2026-03-01", asset_selection=selection)
    [beit] = result.asset_materializations_for_node("second__beit")
    assert beit.metadata["status"].value == "cached"
