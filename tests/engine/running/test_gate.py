"""The gate on a recipe whose scores a test dictates."""

import json
import shutil
from pathlib import Path

import pytest

from ml.engine.base.errors import ProjectError
from ml.engine.running.promotion import apply_gate
from ml.engine.running.rollback import release_champion, set_champion
from tests.support import build, open_project, state, toy_project, write_project

RECIPE = f"{Path(__file__).with_name('dictated_recipe.py')}:recipe"


def candidate(
    folder, scores, samples=20, init_from=None, promote=None, first=0, by_place=False, **model
):
    """`scores` repeats over the test samples s0, s1 and so on."""
    steps = {
        "dataset": {"first": first, "samples": samples},
        "model": {"scores": scores, **model},
        "evaluate": {"by_place": by_place},
    }
    settings = {"steps": steps, "promote": promote, "options": {"init_from": init_from}}
    file = write_project(folder / "p.yaml", recipe=RECIPE, **settings)
    build(file, "register")
    return open_project(file)


def gate(*arguments, **settings):
    return apply_gate(candidate(*arguments, **settings), lambda _: None)


def client():
    return state().tracker.client


def test_a_decision_states_its_samples_and_its_interval(tmp_path):
    assert "0.5000 on 200 unseen samples" in gate(tmp_path, [0.5], 200).reason
    decision = gate(tmp_path, [0.5, 0.7], 200)
    assert (decision.verdict, decision.samples) == ("promoted", 200)
    # The gains are 0 and 0.2, so their mean is 0.1 with a standard error of 0.007.
    assert decision.interval == pytest.approx((0.085, 0.113), abs=0.002)
    assert "on 200 unseen samples (gain +0.1000, 95% interval +0.08" in decision.reason
    tags = client().get_model_version("p", "2").tags
    assert tags["trainwright.decision.samples"] == "200"
    assert json.loads(tags["trainwright.decision.interval"]) == list(decision.interval)


@pytest.mark.parametrize("how", ["trained_on", "pretrained_on"])
def test_a_candidate_gains_nothing_from_samples_that_it_has_seen(tmp_path, how):
    gate(tmp_path, [0.4], 40)
    seen = {how: [f"s{n}" for n in range(0, 40, 2)]}
    decision = gate(tmp_path, [1.0, 0.1], 40, **seen)
    assert (decision.verdict, decision.samples) == ("lost", 20)
    assert decision.scores == pytest.approx({"candidate": 0.1, "champion": 0.4})


def test_a_candidate_that_has_seen_every_test_sample_is_refused(tmp_path):
    decision = gate(tmp_path, [1.0], 2, trained_on=["s0", "s1"])
    assert (decision.verdict, decision.samples) == ("refused", 0)
    assert "--version 1" in decision.reason


def test_too_few_samples_never_replace_a_champion(tmp_path):
    assert gate(tmp_path, [0.1], 2).verdict == "promoted"
    decision = gate(tmp_path, [0.9], 2)
    assert decision.verdict == "refused" and "promote.min_samples" in decision.reason
    assert (
        gate(tmp_path, [0.9], 2, promote={"min_samples": 2, "confidence": None}).verdict
        == "promoted"
    )


def test_a_lucky_gain_promotes_only_where_confidence_is_switched_off(tmp_path):
    gate(tmp_path, [0.5])
    lucky = gate(tmp_path, [0.9, 0.12])
    assert lucky.verdict == "lost" and "promote.confidence is 0.9" in lucky.reason
    assert gate(tmp_path, [0.9, 0.12], promote={"confidence": None}).verdict == "promoted"
    assert gate(tmp_path, [0.91, 0.13]).verdict == "promoted"


def test_confidence_that_a_recipe_cannot_give_is_said_at_the_first_run(tmp_path):
    def judged(offset, **promote):
        file = toy_project(tmp_path, steps={"model": {"offset": offset}}, promote=promote)
        build(file, "register")
        return apply_gate(open_project(file), lambda _: None)

    for offset, verdict in ((2.0, "promoted"), (1.0, "refused")):
        decision = judged(offset, confidence=0.9)
        assert decision.verdict == verdict and "log_samples" in decision.reason
    assert judged(1.0).verdict == "promoted", "the default applies only where it can"


def weeks(*scores):
    """Each week brings 20 test samples."""
    return {"scores": [score for score in scores for _ in range(20)], "samples": 20 * len(scores)}


@pytest.mark.parametrize("by_place", [False, True])
def test_a_gain_on_new_samples_does_not_pay_for_a_loss_on_the_old(tmp_path, by_place):
    gate(tmp_path, weeks(0.8, 0.1)["scores"], 20, by_place=by_place)
    decision = gate(tmp_path, **weeks(0.7, 0.9), by_place=by_place)
    assert decision.verdict == "refused"
    assert "0.7000 against 0.8000 for version 1, on the 20 samples" in decision.reason
    assert "leave that out" in decision.reason and "promote p.yaml --version 2" in decision.reason
    drifted = gate(tmp_path, **weeks(0.7, 0.91), first=20, by_place=by_place)
    assert (drifted.verdict, drifted.samples) == ("promoted", 20)


def test_new_data_that_the_champion_is_bad_at_is_no_corruption(tmp_path, home):
    gate(tmp_path, weeks(0.8, 0.1, 0.1)["scores"], 20)
    assert gate(tmp_path, [0.7, 0.89] * 10 + [0.9] * 20 + [0.1] * 20, 40).verdict == "promoted"
    shutil.rmtree(home / "store")  # the registry knows what it was tested on too
    assert gate(tmp_path, **weeks(0.6, 0.7, 0.9)).verdict == "refused"


def test_new_samples_that_it_cannot_fit_either_must_not_put_the_old_at_risk(tmp_path):
    gate(tmp_path, weeks(0.8, 0.1)["scores"], 20)
    unclear = gate(tmp_path, [0.6, 0.98] * 10 + [0.3] * 20, 40)
    assert unclear.verdict == "refused" and "fits the newer test samples badly" in unclear.reason
    client().delete_model_version("p", "2")
    assert gate(tmp_path, [0.78, 0.818] * 10 + [0.3] * 20, 40).verdict == "promoted"


@pytest.mark.parametrize("at_first", [0.9, 0.2], ids=["winning", "losing"])
def test_a_corrupt_week_that_stays_never_counts_for_a_later_candidate(tmp_path, at_first):
    gate(tmp_path, weeks(0.8, 0.1, 0.8, 0.1)["scores"], 20)
    assert gate(tmp_path, **weeks(0.6, at_first)).verdict == "refused"
    slightly_worse = [0.7, 0.89] * 10
    diluted = gate(tmp_path, [*slightly_worse, *[0.9] * 20, *slightly_worse], 60)
    assert diluted.verdict == "refused" and "version 2 was refused over" in diluted.reason
    assert gate(tmp_path, **weeks(0.75, 0.9, 0.75, 0.9)).disputed_since == 3
    assert gate(tmp_path, **weeks(0.85, 0.5, 0.85, 0.5)).verdict == "promoted"


def test_promoting_by_hand_accepts_the_new_data(tmp_path):
    gate(tmp_path, weeks(0.8, 0.1)["scores"], 20)
    assert gate(tmp_path, **weeks(0.7, 0.6)).verdict == "refused"
    project = open_project(tmp_path / "p.yaml")
    set_champion(project, 2)
    release_champion(project)
    assert gate(tmp_path, **weeks(0.69, 0.9)).verdict == "promoted"


def test_a_guard_holds_a_slice_or_another_metric(tmp_path):
    gate(tmp_path, [0.5])
    better_but_uneven = [0.45, 0.9]
    for guard, verdict in (
        ({"even/score": 0.01}, "lost"),
        ({"spread": 0.1}, "lost"),
        ({"evne/score": 0.01}, "refused"),
        ({"even/score": 0.05, "spread": 0.5}, "promoted"),
    ):
        decision = gate(tmp_path, better_but_uneven, promote={"guard": guard})
        assert decision.verdict == verdict
        assert verdict == "promoted" or min(guard) in decision.reason
    with pytest.raises(ProjectError, match=r"promote\.guard\.luck: should be one of"):
        candidate(tmp_path, [0.5], promote={"guard": {"luck": 0.1}})


def test_a_first_champion_meets_its_start_as_any_other_meets_the_champion(tmp_path):
    steps = {"model": {"scores": [1.0, 0.6], "trained_on": [f"s{n}" for n in range(0, 20, 2)]}}
    start = str(build(write_project(tmp_path / "s.yaml", recipe=RECIPE, steps=steps), "model").path)
    worse = gate(tmp_path, [1.0, 0.5], init_from=start)
    assert worse.verdict == "lost" and "init_from" in worse.reason
    assert (worse.scores, worse.samples) == (pytest.approx({"candidate": 0.5, "start": 0.6}), 10)
    assert gate(tmp_path, [0.0, 0.6], init_from=start).verdict == "lost", "a tie"
    for cause, scores, samples, promote in (
        ("promote.confidence", [0.0, 1.0, 0.0, 0.25], 20, None),
        ("promote.min_samples", [0.0, 0.7], 6, None),
        ("margin", [0.0, 0.7], 20, {"margin": 0.2}),
    ):
        decision = gate(tmp_path, scores, samples, start, promote)
        assert decision.verdict != "promoted" and cause in decision.reason
    assert gate(tmp_path, [0.0, 0.7], init_from=start).verdict == "promoted"
    assert gate(tmp_path, [0.0, 0.8]).samples == 10, "the champion inherits what its start saw"


def test_with_the_champion_deleted_the_gate_sets_another(tmp_path):
    gate(tmp_path, [0.9])
    project = candidate(tmp_path, [0.5])
    assert apply_gate(project, lambda _: None).verdict == "lost"
    client().delete_model_version("p", "1")
    assert apply_gate(project, lambda _: None).verdict == "promoted"
    gate(tmp_path, [0.7])
    client().delete_model_version("p", "3")
    assert apply_gate(project, lambda _: None).verdict == "promoted"


def test_a_crash_just_after_the_alias_moves_loses_no_reason(tmp_path, monkeypatch):
    project = candidate(tmp_path, [0.5])
    move = type(client()).set_registered_model_alias

    def move_and_crash(*arguments):
        move(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(type(client()), "set_registered_model_alias", move_and_crash)
    with pytest.raises(KeyboardInterrupt):
        apply_gate(project, lambda _: None)
    tags = client().get_model_version_by_alias("p", "champion").tags
    assert "first champion" in tags["trainwright.decision.reason"]


def test_a_champion_of_another_recipe_stops_a_run_before_it_trains(cli, tmp_path, home):
    gate(tmp_path, [0.5])
    file = toy_project(tmp_path, name="p")
    stopped = cli("run", file)
    assert stopped.status == 1 and "another recipe" in stopped.err and "--version" in stopped.err
    assert not list(home.glob("store/train/*/step.json"))
    assert cli("backfill", file, "--from", "2026-03-01", "--to", "2026-03-01").status == 0
    assert cli("promote", file, "--json").json["verdict"] == "refused"
    assert cli("promote", file, "--version", 2, "--json").json["promoted"]


def test_any_metric_name_can_be_registered_and_none_hides_another(tmp_path):
    assert gate(tmp_path, [0.5], promote={"metric": "score@10"}).verdict == "promoted"
    version = client().get_model_version("p", "1")
    logged = client().get_run(version.run_id).data.metrics
    assert sorted(v for name, v in logged.items() if name.startswith("score_10")) == [1, 2, 3]
