import pytest

from tests.support import free_port, start, toy_project, wait_for, write_rows
from tests.webhook import SECRET

TEAM = [{"url_from": "TEAM_URL"}]


def notes(home):
    return list(home.glob("store/_projects/toy/notices/*.json"))


@pytest.mark.slow
def test_each_outcome_is_told_once_with_its_reason_and_links(cli, tmp_path, webhook, home):
    file = toy_project(tmp_path, notify=TEAM, promote={"min_samples": 1})
    said = [cli("run", file), cli("run", file)]
    [won] = webhook.take(1)
    assert won["title"] == "toy: version 1 is the champion" and won["type"] == "success"
    assert "first champion" in won["message"] and "/models/toy/versions/1" in won["message"]

    toy_project(tmp_path, notify=TEAM, promote={"min_samples": 1}, steps={"model": {"offset": 9}})
    said += [cli("run", file), cli("promote", file)]
    [lost] = webhook.take(1)
    assert lost["title"] == "toy: version 2 is not promoted"
    assert "against" in lost["message"] and "comparison.html" in lost["message"]

    (tmp_path / "data/bad.csv").write_text("oops")
    said += [cli("run", file), cli("status", file)]
    [failed] = webhook.take(1)
    assert failed["message"].startswith("rows: bad.csv: 'oops' is not id,x,y\n")
    assert "http://127.0.0.1:3000/runs/" in failed["message"]
    assert len(notes(home)) == 3
    assert all(SECRET not in result.out + result.err for result in said)
    assert [f for f in home.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()] == []


def test_only_the_chosen_events_are_sent(cli, tmp_path, webhook, home):
    file = toy_project(tmp_path, notify={"url_from": "TEAM_URL", "events": ["failed"]})
    assert cli("run", file).status == 0 and not notes(home)
    (tmp_path / "data/2026-13-01").mkdir()
    write_rows(tmp_path / "data/2026-13-01/rows.csv", [1])
    assert cli("run", file).status == cli("run", file).status == 2
    assert "is no date" in webhook.take(1)[0]["message"] and len(notes(home)) == 1


@pytest.mark.slow
def test_the_next_command_tells_of_a_killed_run(cli, tmp_path, webhook, faults):
    file = toy_project(tmp_path, notify={"url_from": "TEAM_URL", "events": ["failed"]})
    faults.order("pause", 5)
    command = start("run", file, log=tmp_path / "log")
    faults.paused_at(5)
    command.kill()
    command.wait()
    [run] = cli("status", file, "--json").json["runs"]
    assert run["status"] == "failed" and "process died" in run["cause"]
    assert cli("run", file).status == 0
    [message] = webhook.take(1)
    assert "process died" in message["message"] and run["id"] in message["message"]


def test_a_run_ends_while_the_endpoint_still_hangs(cli, tmp_path, webhook):
    webhook.answers.clear()
    assert cli("run", toy_project(tmp_path, notify=TEAM), "--json").json["promoted"]
    assert len(webhook.take(1)) == 1


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("json://127.0.0.1:{port}/" + SECRET, "did not take the message"),
        (SECRET, "holds no URL that Apprise knows"),
        ("", "is not set"),
    ],
)
def test_a_message_that_is_lost_shows_in_status(cli, tmp_path, monkeypatch, home, url, problem):
    monkeypatch.setenv("TEAM_URL", url.format(port=free_port()))
    file = toy_project(tmp_path, notify=TEAM)
    assert cli("run", file).status == 0
    wait_for(lambda: "problem" in notes(home)[0].read_text(), "the sender")
    [shown] = cli("status", file, "--json").json["problems"]
    assert problem in shown and SECRET not in shown


@pytest.mark.parametrize("given", [f"slack://{SECRET}", [{"url_from": f"slack://{SECRET}"}]])
def test_a_url_in_the_file_is_refused_and_not_repeated(cli, tmp_path, given):
    result = cli("plan", toy_project(tmp_path, notify=given))
    assert result.status == 2 and "put the URL into a variable" in result.err
    assert SECRET not in result.err
