import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import free_port, state, toy_project, write_rows


def test_a_project_that_has_never_run(cli, tmp_path):
    file = toy_project(tmp_path)
    report = cli("status", file, "--json").json
    assert (report["champion"], report["versions"], report["runs"]) == (None, [], [])
    assert report["new_data"] and report["next_tick"] is None
    assert "none yet" in cli("status", file).out


def test_its_advice_runs_from_the_same_folder(cli, tmp_path):
    (tmp_path / "my configs").mkdir()
    file = toy_project(tmp_path / "my configs").relative_to(tmp_path)
    assert f"`trainwright run '{file}'`" in cli("status", file).out


def test_it_says_why_the_newest_version_was_refused(cli, tmp_path):
    for offset in (1, 0):
        file = toy_project(
            tmp_path, promote={"min_samples": 1000}, steps={"model": {"offset": offset}}
        )
        cli("run", file)
    shown = " ".join(cli("status", file).out.split())
    assert "Refused version 2" in shown and "promote.min_samples asks for" in shown


@pytest.mark.slow
def test_it_names_the_champion_its_data_the_failure_and_what_waits(cli, tmp_path):
    write_rows(tmp_path / "data/2026-02-01/rows.csv", range(60))
    schedule = {"cron": "0 2 * * 0", "timezone": "Asia/Tokyo"}
    file = toy_project(tmp_path, schedule=schedule)
    cli("run", file)
    assert cli("status", file, "--json").json["new_data"] is False
    write_rows(tmp_path / "data/2026-02-08/rows.csv", range(60, 90))
    toy_project(tmp_path, schedule=schedule, steps={"model": {"offset": 9}})
    assert re.search("(?m)^champion +building, .* score of version 1", cli("run", file).err)
    (tmp_path / "data/2026-02-08/[bold].csv").write_text("oops")
    cli("run", file)

    report = cli("status", file, "--json").json
    champion, challenger = report["champion"], report["challenger"]
    assert champion["version"] == 1 and champion["data"] == {"data": {"2026-02-01": 1}}
    assert champion["code"]["digest"] and champion["scores"]["error"] < 1
    assert challenger["data"] == {"data": {"2026-02-01": 1, "2026-02-08": 1}}
    assert challenger["decision"] == "lost" and challenger["test_set"] != champion["test_set"]
    assert [run["status"] for run in report["runs"]] == ["failed", *["succeeded"] * 4]
    assert (report["new_data"], report["new_files"], report["daemon"]) == (True, 1, False)
    tick = datetime.fromisoformat(report["next_tick"])
    assert (tick.weekday(), tick.hour, tick.utcoffset()) == (6, 2, timedelta(hours=9))
    assert timedelta() < tick - datetime.now(UTC) <= timedelta(days=7)

    screen = cli("status", file).out
    assert "rows: 2026-02-08/[bold].csv: 'oops' is not id,x,y" in screen
    assert "cannot be compared" in screen and "daemon is not running" in screen
    rows = re.findall(r"(?m)^.* (?:champion|challenger) +\d\.\d{4}", screen)
    assert len(rows) == 2 and len(rows[0]) != len(rows[1]), "each score has a column of its own"


def test_what_cannot_be_asked_is_a_problem_and_the_rest_still_shows(cli, tmp_path, monkeypatch):
    file = toy_project(tmp_path)
    cli("run", file)
    (tmp_path / "data").rename(tmp_path / "moved")
    report = cli("status", file, "--json").json
    assert report["champion"]["version"] == 1 and "does not exist" in report["problems"][0]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    result = cli("status", file)
    assert result.status == 1 and "does not answer" in result.out and "succeeded" in result.out
    assert "none yet" not in result.out


def test_a_version_has_its_data_its_settings_and_a_card(cli, tmp_path):
    write_rows(tmp_path / "data/2026-02-01/rows.csv", range(60))
    steps = cli("run", toy_project(tmp_path, steps={"model": {"offset": 0.5}}), "--json").json[
        "steps"
    ]
    client = state().tracker.client
    version = client.get_model_version("toy", "1")
    run = client.get_run(version.run_id)
    [data] = [each.dataset for each in run.inputs.dataset_inputs]
    assert (data.name, data.digest) == ("data", steps["data"]["key"])
    assert json.loads(data.profile)["files_by_date"] == {"2026-02-01": 1}
    assert run.data.params["steps.model.offset"] == "0.5"
    assert run.data.params["steps.train.train.lr"] == "0.03"
    assert "1 file, dated 2026-02-01" in version.description
    assert f"test set `{version.tags['trainwright.test_set']}`" in version.description
    assert "model_card.md" in [file.path for file in client.list_artifacts(version.run_id)]
