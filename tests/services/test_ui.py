"""`trainwright ui` with its real daemon, driven by a browser and by Dagster's own commands."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from urllib.request import Request, urlopen

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from ml.engine.tracking.registry import aliases
from pipelines.orchestration.instance import dagster_home, open_instance
from tests.support import (
    ROOT,
    family,
    free_port,
    listening,
    living,
    program,
    start,
    state,
    toy_project,
    wait_for,
    write_project,
    write_rows,
)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def ui(tmp_path):
    """Serves `configs/`. At the end, Ctrl-C must stop all of it."""
    started = []

    def serve():
        port, mlflow_port, log = free_port(), free_port(), tmp_path / "ui.log"
        started.append(start("ui", "--port", port, "--mlflow-port", mlflow_port, log=log))
        wait_for(
            lambda: "Ctrl-C" in log.read_text() or started[0].poll() is not None, "the servers"
        )
        assert f"http://127.0.0.1:{mlflow_port}" in log.read_text()
        assert listening(family(started[0].pid)) <= {"127.0.0.1", "::1"}
        return port

    yield serve
    processes = family(started[0].pid)
    started[0].send_signal(signal.SIGINT)
    assert started[0].wait(90) == 0
    wait_for(lambda: not living(processes), "every server to end", seconds=10)


@pytest.fixture
def instance():
    with open_instance(state().home) as opened:
        yield opened


def runs(instance, job, status):
    return instance.get_runs(dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus(status)]))


def shown_on_champion(instance):
    event = instance.get_latest_materialization_event(dg.AssetKey(["toy", "champion"]))
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def dagster(*arguments):
    environment = {**os.environ, "DAGSTER_HOME": str(dagster_home(state().home))}
    subprocess.run([program("dagster"), *map(str, arguments)], env=environment, check=True)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_person_materializes_a_date_and_follows_the_link_to_mlflow(tmp_path, ui, instance):
    sources = {"tables": {"synthetic": 60}}
    settings = {"preset": "smoke", "sources": sources, "start": datetime.now(UTC).date()}
    write_project(tmp_path / "configs/invoices.yaml", recipe="table", **settings)
    (tmp_path / "configs/broken.yaml").write_text("recipe: table\nsede: 1")
    base = f"http://127.0.0.1:{ui()}"
    shots = Path(os.environ.get("TRAINWRIGHT_TEST_SCREENSHOTS", tmp_path))
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 2800, "height": 1400})
        page.set_default_timeout(90_000)
        try:
            page.goto(f"{base}/assets/broken/project_file_error")
            expect(page.get_by_text("did you mean 'seed'").first).to_be_visible()

            graph = f"{base}/locations/trainwright/asset-groups/invoices/lineage"
            page.goto(graph)
            expect(page.get_by_text("vqvae", exact=True).first).to_be_visible()
            page.get_by_role("button", name=re.compile("Materialize all")).click()
            page.get_by_role("button", name="Latest").click()
            page.get_by_role("button", name=re.compile("^Launch")).click()
            wait_for(lambda: runs(instance, None, "SUCCESS"), "the run")
            page.goto(graph)
            expect(page.get_by_text("2 / 2 Passed")).to_be_visible()
            expect(page.get_by_text("100% filled")).to_have_count(13)
            page.screenshot(path=shots / "graph.png")

            page.goto(f"{base}/assets/invoices/evaluate")
            link = page.locator("a[href*='#/experiments/']").first
            expect(link).to_be_visible()
            page.screenshot(path=shots / "evaluate.png")
            with page.expect_popup() as opened:
                link.click()
            expect(opened.value.get_by_text("s_teds", exact=True).first).to_be_visible()
            opened.value.screenshot(path=shots / "mlflow.png")
        finally:
            page.screenshot(path=shots / "last.png")
            browser.close()


def test_a_tick_trains_and_promotes_and_the_next_does_nothing(tmp_path, ui, instance):
    toy_project(tmp_path / "configs", schedule="* * * * *")
    ui()
    wait_for(lambda: runs(instance, "toy_promote", "SUCCESS"), "the promotion", seconds=400)
    assert aliases(state().tracker.client, "toy") == {"champion": 1}
    assert shown_on_champion(instance)["verdict"] == "promoted"
    [schedule] = [s for s in instance.all_instigator_state() if s.instigator_name == "toy_schedule"]

    def skipped():
        ticks = instance.get_ticks(schedule.instigator_origin_id, schedule.selector_id)
        return any((tick.skip_reason or "").startswith("Nothing has changed") for tick in ticks)

    wait_for(skipped, "a tick that skips")
    assert len(runs(instance, "toy_train", "SUCCESS")) == 1


def test_a_backfill_of_all_assets_succeeds_and_promotes_nothing(
    tmp_path, ui, instance, monkeypatch
):
    """The recipe is found through the first entry of PYTHONPATH, and the second is the checkout."""
    (tmp_path / "lib").mkdir()
    shutil.copy(ROOT / "tests/engine/running/dictated_recipe.py", tmp_path / "lib")
    (tmp_path / "configs/inbox").mkdir(parents=True)
    write_project(
        tmp_path / "configs/toy.yaml",
        recipe="dictated_recipe:recipe",
        runtime={"isolate": False},
        steps={"model": {"scores": [0.5]}},
        predict={"input": "inbox"},
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'lib'}:{ROOT}")
    names = ("dataset", "model", "evaluate", "register", "champion", "predictions")
    backfill = {
        "assetSelection": [{"path": ["toy", name]} for name in names],
        "partitionNames": ["2026-02-01", "2026-02-02"],
    }
    query = """mutation($it: LaunchBackfillParams!) {
        launchPartitionBackfill(backfillParams: $it) {__typename}}"""
    request = json.dumps({"query": query, "variables": {"it": backfill}}).encode()
    address = f"http://127.0.0.1:{ui()}/graphql"
    with urlopen(Request(address, request, {"Content-Type": "application/json"})) as answer:
        assert b"LaunchBackfillSuccess" in answer.read()
    wait_for(lambda: instance.get_backfills()[0].status.name != "REQUESTED", "the backfill", 400)
    assert instance.get_backfills()[0].status.name == "COMPLETED_SUCCESS"
    assert aliases(state().tracker.client, "toy") == {}
    assert shown_on_champion(instance)["version"] is None


def test_new_labels_reach_the_inbox_and_a_broken_drop_is_told_of_once(
    tmp_path, ui, instance, webhook, cli
):
    configs, result = tmp_path / "configs", tmp_path / "configs/results/offers.csv"
    file = toy_project(
        configs,
        schedule="* * * * *",
        promote={"min_samples": 1},
        notify=[{"url_from": "TEAM_URL"}],
        predict={"input": "inbox", "out": "results"},
    )
    (configs / "inbox").mkdir()
    (configs / "inbox/offers.csv").write_text("x\n0.5\n")
    cli("run", file, "--set", "steps.model.offset=5.0")
    cli("promote", file, "--version", 1)
    cli("promote", file, "--release")
    webhook.take(1)
    write_rows(configs / "data/2026-02-01/rows.csv", range(100, 140))
    ui()

    def versions_of(asset):
        records = instance.fetch_materializations(dg.AssetKey(["toy", asset]), 10).records
        return [record.asset_materialization.metadata["version"].value for record in records]

    wait_for(lambda: 2 in versions_of("predictions"), "the new champion's results", seconds=600)
    assert [version for version, _ in groupby(versions_of("champion"))] == [2, 1]
    assert float(result.read_text("utf-8-sig").split()[1].split(",")[1]) < 3
    [message] = webhook.take(1)
    assert message["title"] == "toy: version 2 is the champion"

    (configs / "data/2026-02-01/broken.csv").write_text("no-row")
    wait_for(lambda: len(runs(instance, "toy_train", "FAILURE")) > 1, "two ticks", seconds=600)
    last = runs(instance, "toy_train", "FAILURE")[0].run_id
    wait_for(lambda: "done" in instance.get_run_by_id(last).tags.values(), "the sensor")
    [message] = webhook.take(1)
    assert "broken.csv: 'no-row' is not id,x,y" in message["message"]
    status = cli("status", file, "--json").json
    assert status["champion"]["version"] == 2 and status["daemon"] and status["new_data"]


def test_dagsters_own_backfill_cancel_and_materialize(tmp_path, faults, ui, instance, home):
    from dagster_graphql import DagsterGraphQLClient

    write_rows(tmp_path / "configs/data/2026-02-01/rows.csv", range(40))
    write_rows(tmp_path / "configs/data/2026-02-03/rows.csv", range(40, 60))
    toy_project(tmp_path / "configs", runtime={})
    client = DagsterGraphQLClient("127.0.0.1", port_number=ui())

    def launch():
        return client.submit_job_execution("toy_train", tags={"dagster/partition": "2026-02-01"})

    faults.order("pause", 6)
    run_id, worker = launch(), faults.paused_at(6)
    client.terminate_run(run_id)
    wait_for(lambda: list(home.glob("store/train/*/.work/attempts/*/stop")), "the request to stop")
    psutil.wait_procs([worker], timeout=1)  # for it to notice the request
    faults.release(6)
    wait_for(lambda: runs(instance, "toy_train", "CANCELED"), "the run to be cancelled")
    assert not living([worker]) and list(home.glob("store/train/*.partial/*.ckpt"))
    assert not list(home.glob("store/train/*/step.json"))

    faults.order("pause", 12)
    killed = launch()
    faults.paused_at(12).parent().kill()  # the run's own process, which holds the pool's slot
    dates = "2026-02-03,2026-02-01,2026-02-02"
    dagster(
        "job",
        "backfill",
        "-w",
        ROOT / "workspace.yaml",
        "-j",
        "toy_train",
        "--partitions",
        dates,
        "--noprompt",
    )
    wait_for(lambda: len(runs(instance, "toy_train", "SUCCESS")) == 3, "the backfill", seconds=400)
    assert instance.get_run_by_id(killed).is_failure
    assert len(list(home.glob("store/train/*/step.json"))) == 2
    assert aliases(state().tracker.client, "toy") == {}

    dagster(
        "asset",
        "materialize",
        "-m",
        "trainwright.definitions",
        "--select",
        '+key:"toy/rows"',
        "--partition",
        "2026-02-09",
    )
    assert "2026-02-09" in instance.get_materialized_partitions(dg.AssetKey(["toy", "rows"]))


def test_stopping_ends_a_run_that_is_still_starting(tmp_path, instance):
    from dagster_graphql import DagsterGraphQLClient

    toy_project(tmp_path / "configs", steps={"train": {"train": {"max_steps": 10**7}}})
    port, log = free_port(), tmp_path / "ui.log"
    command = start("ui", "--port", port, "--mlflow-port", free_port(), log=log)
    wait_for(lambda: "Ctrl-C" in log.read_text(), "the servers")
    client = DagsterGraphQLClient("127.0.0.1", port_number=port)
    run_id = client.submit_job_execution("toy_train", tags={"dagster/partition": "2026-02-01"})

    def starting():
        with suppress(psutil.Error):
            return [p for p in family(command.pid) if "spawn_main" in " ".join(p.cmdline())]

    [run] = wait_for(starting, "the run's process")
    command.send_signal(signal.SIGINT)
    assert command.wait(90) == 0 and not living([run])
    assert instance.get_run_by_id(run_id).is_finished, "it was killed, and not asked to stop"
