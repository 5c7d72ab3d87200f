"""`champion` and `predictions`."""

import json

import dagster as dg
import openpyxl
import pytest

from ml.engine.serving.ledger import LEDGER
from ml.engine.tracking.registry import aliases
from ml.recipes.table.synthetic import generate
from pipelines.orchestration import predictions
from pipelines.orchestration.instance import POOL, open_instance
from tests.support import build, state, toy_project, write_project
from tests.tables.pdfs import PRICES, pdf, report, table
from trainwright.definitions import for_projects

INBOX = {"input": "inbox", "out": "inbox/results"}


@pytest.fixture
def instance():
    with open_instance(state().home) as opened:
        yield opened


def materialize(file, instance, name, **options):
    job = for_projects(file).resolve_implicit_global_asset_job_def()
    selection = [dg.AssetKey([file.stem, name])]
    return job.execute_in_process(instance=instance, asset_selection=selection, **options)


def shown(instance):
    """The metadata on the overview of `champion`."""
    event = instance.get_latest_materialization_event(dg.AssetKey(["toy", "champion"]))
    metadata = {name: entry.value for name, entry in event.asset_materialization.metadata.items()}
    assert event.asset_materialization.tags["dagster/data_version"] == str(metadata["version"])
    return metadata


def tick(file, instance, sensor, cursor=None):
    definitions = for_projects(file)
    with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
        return definitions.resolve_sensor_def(sensor).evaluate_tick(context)


def read(file, instance):
    result = materialize(file, instance, "predictions")
    [made] = result.get_asset_materialization_events()
    [check] = result.get_asset_check_evaluations()
    return {name: value.value for name, value in made.materialization.metadata.items()}, check


def ledger(folder):
    lines = map(json.loads, (folder / LEDGER).read_text().splitlines())
    return {line["input"]: line for line in lines}


@pytest.mark.slow
def test_champion_shows_what_is_live_and_the_gates_last_word(cli, tmp_path, instance):
    def launch(job, **config):
        settings = {"ops": {f"toy__{job}": {"config": config}}}
        for_projects(file).resolve_job_def(f"toy_{job}").execute_in_process(settings, instance)
        return shown(instance)

    file, client = toy_project(tmp_path), state().tracker.client
    build(file, "register", "steps.model.offset=5")
    materialize(file, instance, "champion")
    assert shown(instance)["version"] is None and "version 1" in shown(instance)["experiment"]
    build(file, "register")
    materialize(file, instance, "champion", tags={"dagster/backfill": "any"})
    assert aliases(client, "toy") == {} and "never promotes" in shown(instance)["this run"]
    materialize(file, instance, "champion")
    assert aliases(client, "toy") == {"champion": 2} and shown(instance)["verdict"] == "promoted"

    for day in ("2026-03-01", "2026-03-02"):  # a mere repeat would not reach Dagster
        cli("run", toy_project(tmp_path, steps={"model": {"offset": 9}}), "--date", day)
        now = shown(instance)
        assert (now["version"], now["verdict"]) == (2, "lost") and "version 3" in now["reason"]
        assert now["candidate"] > now["champion"]
    assert tick(file, instance, "toy_champion").skip_message == "No move."

    instance.event_log_storage.claim_concurrency_slot(POOL, instance.get_runs()[0].run_id, "train")
    assert launch("rollback", version=1)["version"] == 1 and "by hand" in shown(instance)["held"]
    assert tick(file, instance, "toy_champion").skip_message == "No move."
    assert "held" not in launch("release") and aliases(client, "toy")["champion"] == 1

    client.set_registered_model_alias("toy", "champion", "2")
    tick(file, instance, "toy_champion")
    assert shown(instance)["version"] == 2 and "by hand" in shown(instance)["chosen"]
    client.delete_registered_model_alias("toy", "champion")
    tick(file, instance, "toy_champion")
    assert shown(instance)["version"] is None and "registered version" not in shown(instance)
    assert tick(file, instance, "toy_champion").skip_message == "No move."


@pytest.mark.slow
def test_the_inbox_does_only_what_is_new_and_keeps_corrections(
    cli, tmp_path, instance, monkeypatch
):
    file = toy_project(tmp_path, predict=INBOX)
    inbox, out = tmp_path / "inbox", tmp_path / "inbox/results"
    (inbox / "may").mkdir(parents=True)
    for name in ("a.csv", "may/b.csv", "c.csv.part"):
        (inbox / name).write_text("x\n0.5\n")
    (inbox / "bad.csv").write_text("x\nten\n")
    assert "no champion" in tick(file, instance, "toy_inbox").skip_message
    cli("run", file)
    monkeypatch.setattr(predictions, "_SETTLED", 10**6)
    assert "still arriving" in tick(file, instance, "toy_inbox").skip_message
    monkeypatch.setattr(predictions, "_SETTLED", 0)
    assert tick(file, instance, "toy_inbox").run_requests

    made, check = read(file, instance)
    assert (made["inputs"], made["failed"], made["confidence"], check.passed) == (2, 1, 0.9, True)
    assert "ten" in ledger(out)["bad.csv"]["error"] and (out / "may/b.csv").exists()
    assert "read every file" in tick(file, instance, "toy_inbox").skip_message

    (inbox / "bad.csv").unlink()
    (inbox / "a.jsonl").write_text('{"x": 7}\n')
    first = (out / "a.csv").read_text()
    made, check = read(file, instance)
    assert (made["inputs"], made["confidence"], check.passed) == (1, 0.2, False)
    assert (
        check.severity == dg.AssetCheckSeverity.WARN
        and "0.900 on the test set" in check.description
    )
    assert (out / "a.csv").read_text() == first and (out / "a.jsonl.d/a.csv").exists()

    (out / "may/b.csv").write_text("corrected")
    cli("run", file, "--set", "steps.model.offset=9")
    cli("promote", file, "--version", 2)
    assert tick(file, instance, "toy_inbox").run_requests
    made, _ = read(file, instance)
    assert (made["inputs"], made["kept"], made["version"]) == (2, 1, 2)
    assert (out / "may/b.csv").read_text() == "corrected" and (out / "a.csv").read_text() != first
    assert [ledger(out)[name]["version"] for name in ("a.csv", "may/b.csv")] == [2, 1]
    assert read(file, instance)[0]["inputs"] == 0


def test_ready_reads_documents_and_images_until_there_is_a_champion(tmp_path, instance):
    file = write_project(
        tmp_path / "p.yaml",
        recipe="table",
        options={"init_from": "ready"},
        predict={"input": "inbox", "out": "results", "format": "xlsx"},
    )
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/crop.png").write_bytes(generate(1, simple=True)[0])
    (tmp_path / "inbox/report.pdf").write_bytes(pdf(report()))
    (tmp_path / "inbox/notes.docx").write_bytes(b"PK")
    made, _ = read(file, instance)
    assert (made["version"], made["inputs"], made["failed"]) == ("ready", 2, 1)
    assert made["confidence"] > 0.5 and made["warned_share"] == 0
    assert (
        openpyxl.load_workbook(tmp_path / "results/report.xlsx").sheetnames[0].startswith("Table 1")
    )
    assert ledger(tmp_path / "results")["crop.png"]["outputs"] == ["crop.xlsx"]


def test_an_inbox_with_a_schema_keeps_one_table_of_all_that_has_arrived(tmp_path, instance):
    settings = {"input": "inbox", "out": "results", "format": "csv", "schema": "items.yaml"}
    file = write_project(
        tmp_path / "p.yaml",
        recipe="table",
        options={"init_from": "ready"},
        predict=settings | {"title": "bought"},
    )
    inbox, schema = tmp_path / "inbox", tmp_path / "items.yaml"
    inbox.mkdir()
    schema.write_text("columns: {item: {}, amount: {type: number}}")
    (inbox / "a.pdf").write_bytes(pdf(report()))
    (inbox / "untitled.pdf").write_bytes(pdf(table(PRICES, 200)))
    assert read(file, instance)[0]["failed"] == 1
    (inbox / "a.pdf").rename(inbox / "b.pdf")
    assert read(file, instance)[0]["inputs"] == 1
    lines = (tmp_path / "results/items.csv").read_text().splitlines()
    assert lines[1::5] == ["Office chair,5292.16,a.pdf,1,", "Office chair,5292.16,b.pdf,1,"]
    schema.write_text("columns: {code: {}}")
    read(file, instance)
    lines = (tmp_path / "results/items.csv").read_text().splitlines()
    assert (len(lines), lines[1]) == (6, "007,b.pdf,1,")


def test_results_may_not_hold_the_inbox(cli, tmp_path):
    result = cli("plan", toy_project(tmp_path, predict={"input": "inbox", "out": "."}))
    assert result.status == 2 and "predict.out" in result.err


def test_an_image_that_is_named_like_a_documents_table_does_not_replace_it(tmp_path, instance):
    file = write_project(
        tmp_path / "p.yaml",
        recipe="table",
        options={"init_from": "ready"},
        predict={"input": "inbox", "out": "results", "format": "csv"},
    )
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.pdf").write_bytes(pdf(report()))
    for name in ("a-table-1.png", "b-page-1.png", "b-page-2.png"):
        (tmp_path / "inbox" / name).write_bytes(generate(1, simple=True)[0])
    read(file, instance)
    entries = ledger(tmp_path / "results")
    assert len({output for entry in entries.values() for output in entry["outputs"]}) == 4
    assert entries["b-page-2.png"]["outputs"] == ["b-page-2.csv"]
