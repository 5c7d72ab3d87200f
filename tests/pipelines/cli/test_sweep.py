import json

import dagster as dg
import pytest
import yaml

from ml.engine.tracking.registry import versions
from pipelines.orchestration.instance import open_instance
from tests.support import start, state, toy_project, write_project

RATE = "steps.train.train.lr"


def built(home, step):
    return len(list(home.glob(f"store/{step}/*/step.json")))


@pytest.mark.slow
def test_six_trials_share_the_data_and_the_pretraining(cli, tmp_path, home):
    file = write_project(tmp_path / "p.yaml", recipe="table", preset="smoke")
    tries = (
        "--try",
        "steps.structure.train.lr=1e-3,1e-2,0.1",
        "--try",
        "steps.structure.hidden=8,16",
    )
    found = cli("sweep", file, *tries, "--json").json
    assert len({json.dumps(trial["set"]) for trial in found["trials"]}) == 6
    assert (found["metric"], found["better"]) == ("structure/val_s_teds", "higher")
    assert [built(home, step) for step in ("dataset", "vqvae", "beit", "cell")] == [1] * 4
    assert built(home, "evaluate") == 0 and not versions(state().tracker.client, "p")
    file.write_text(file.read_text() + found["yaml"])
    assert cli("run", file, "--json").steps("built") == {"model", "evaluate", "register"}


@pytest.mark.slow
def test_it_survives_a_kill_and_mlflow_has_one_run_for_each_trial(cli, tmp_path, faults, home):
    file = toy_project(tmp_path, steps={"train": {"dropout": 0.1}})
    steps = "steps.train.train.max_steps"
    command = "sweep", file, "--try", f"{steps}=10,11,12,13,14,40", "--json"
    faults.order("pause", 20)
    sweep = start(*command, log=tmp_path / "log")
    faults.paused_at(20)
    sweep.kill()
    sweep.wait()
    before = {file: file.stat().st_mtime_ns for file in home.glob("store/train/*/step.json")}

    found = cli(*command).json
    assert sorted(trial["set"][steps] for trial in found["trials"]) == [10, 11, 12, 13, 14, 40]
    assert before and all(file.stat().st_mtime_ns == then for file, then in before.items())
    finished = [trial for trial in found["trials"] if trial["status"] == "finished"]
    assert found["best"] == min(finished, key=lambda trial: trial["score"])
    best = found["best"]["set"][steps]
    wanted = {"steps": {"train": {"dropout": 0.1, "train": {"max_steps": best}}}}
    assert yaml.safe_load(found["yaml"]) == wanted and built(home, "rows") == 1

    screen = cli(*command[:-1]).out
    assert "train/val_loss (lower is better)" in screen and "best" in screen
    client = state().tracker.client
    experiment = client.get_experiment_by_name("toy").experiment_id
    runs = client.search_runs([experiment], "tags.`trainwright.step` = 'trial'")
    logged = sorted((int(run.data.params[steps]), run.data.metrics["score"]) for run in runs)
    assert logged == sorted((trial["set"][steps], trial["score"]) for trial in found["trials"])
    with open_instance(home) as instance:
        assert len(instance.get_runs(dg.RunsFilter(job_name="toy_train"))) == 7


@pytest.mark.slow
def test_a_poor_trial_stops_early_and_one_that_fails_stops_no_other(cli, tmp_path, faults, home):
    file = toy_project(tmp_path, steps={"train": {"train": {"max_steps": 600}}})
    # The project's seed has the useless rate tried last, when there are others to judge it by.
    command = "sweep", file, "--try", f"{RATE}=0.03,0.025,0.02,1e-9", "--json"
    assert {t["set"][RATE] for t in cli(*command, "--trials", 2).json["trials"]} == {0.02, 0.03}
    faults.order("nan", 3)
    trials = cli(*command).json["trials"]
    assert [trial["status"] for trial in trials[:3]] == ["finished", "finished", "failed"]
    assert "not finite" in trials[2]["reason"]
    again = {trial["set"][RATE]: trial for trial in cli(*command).json["trials"]}
    assert again[1e-9]["status"] == "stopped" and "failed" not in str(again)
    assert list(home.glob("store/train/*.partial/*.ckpt"))


def test_ranges_are_drawn_within_their_ends(cli, tmp_path):
    tries = "--try", f"{RATE}=1e-3..1e-1:log", "--try", "steps.train.train.batch_size=2..5"
    trials = cli("sweep", toy_project(tmp_path), *tries, "--trials", 3, "--json").json["trials"]
    rates, sizes = zip(*(trial["set"].values() for trial in trials), strict=True)
    assert len(set(rates)) == 3 and all(1e-3 <= rate <= 0.1 for rate in rates)
    assert set(sizes) <= {2, 3, 4, 5}


def test_work_that_does_not_say_what_it_monitored_is_ranked_by_a_named_metric(cli, tmp_path, home):
    file = toy_project(tmp_path)
    metrics = cli("run", file, "--select", "train", "--json").json["steps"]["train"]["metrics"]
    [record] = home.glob("store/train/*/step.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"validation": None}))
    command = "sweep", file, "--try", f"{RATE}=0.03,0.01", "--json"
    assert "Name one with --metric" in cli(*command).err
    trials = cli(*command, "--metric", "train/val_loss:lower").json["trials"]
    assert trials[0]["set"] == {RATE: 0.03} and trials[0]["score"] == metrics["val_loss"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--try", RATE], "write it as KEY=a,b,c"),
        (["--try", f"{RATE}=0.1,-1"], "greater than 0"),
        (["--try", f"{RATE}=0.1..0.01"], "from the lower number"),
        (["--try", "steps.train.train.rate=1,2"], "unknown key"),
        (["--try", "steps.model.offset=1,2"], "change no step that trains"),
        (["--try", f"{RATE}=0.1,0.2", "--metric", "evaluate/error:lower"], "never on test"),
    ],
)
def test_a_mistake_is_found_before_any_work(cli, tmp_path, home, arguments, problem):
    result = cli("sweep", toy_project(tmp_path), *arguments)
    assert result.status == 2 and problem in result.err and built(home, "rows") == 0
