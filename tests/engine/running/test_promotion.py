import shutil
from datetime import date

import pytest

from ml.engine.running.promotion import apply_gate
from ml.engine.running.rollback import release_champion, set_champion
from tests.support import DAY, build, open_project, state, toy_project, write_rows
from trainwright import load_model


def candidate(folder, offset, day=DAY, **settings):
    """Registers a model that is wrong by about `offset`."""
    file = toy_project(folder, steps={"model": {"offset": offset}}, **settings)
    build(file, "register", day=day)
    return open_project(file)


def error_with(folder, offset):
    return build(folder / "toy.yaml", "evaluate", f"steps.model.offset={offset}").metrics["error"]


def gate(project):
    return apply_gate(project, lambda _: None)


def aliases():
    return {
        k: int(v) for k, v in state().tracker.client.get_registered_model("toy").aliases.items()
    }


def test_only_a_better_candidate_becomes_champion(tmp_path):
    assert gate(candidate(tmp_path, 2.0)).verdict == "promoted"
    lost = gate(candidate(tmp_path, 5.0))
    assert (lost.verdict, aliases()) == ("lost", {"champion": 1, "challenger": 2})
    assert lost.scores["champion"] == pytest.approx(error_with(tmp_path, 2.0))
    assert lost.scores["candidate"] == pytest.approx(lost.scores["champion"] + 3)
    tags = state().tracker.client.get_model_version("toy", "2").tags
    assert (tags["trainwright.decision"], float(tags["trainwright.decision.champion"])) == (
        "lost",
        lost.scores["champion"],
    )
    project = candidate(tmp_path, 1.0)
    assert (gate(project).verdict, aliases()["champion"]) == ("promoted", 3)
    assert load_model(project.file).offset == load_model("models:/toy/3").offset == 1


def test_thresholds_and_the_margin_hold_until_the_gate_is_set_anew(tmp_path):
    assert "above promote.max" in gate(candidate(tmp_path, 3.0, promote={"max": 1.0})).reason
    assert "champion" not in aliases()
    assert gate(candidate(tmp_path, 3.0)).verdict == "promoted"
    strict = candidate(tmp_path, 2.5, promote={"margin": 1.0})
    assert "short of the margin" in gate(strict).reason
    assert "judged before" in gate(strict).reason
    assert gate(candidate(tmp_path, 2.5, promote={"margin": 0.1})).verdict == "promoted"
    assert aliases() == {"champion": 2}


def test_a_version_that_was_rolled_back_stays_so_under_any_rules(tmp_path):
    gate(candidate(tmp_path, 2.0))
    project = candidate(tmp_path, 1.0)
    set_champion(project, 2)  # never judged
    set_champion(project, 1)
    release_champion(project)
    project = candidate(tmp_path, 1.0, promote={"margin": 0.1})
    assert (gate(project).verdict, aliases()["champion"]) == ("unchanged", 1)


def test_an_experiment_is_no_candidate_until_the_file_asks_for_it(tmp_path):
    project = candidate(tmp_path, 2.0)
    gate(project)
    build(project.file, "register", "steps.model.offset=1.0")
    assert (gate(project).verdict, aliases()) == ("unchanged", {"champion": 1})
    assert gate(candidate(tmp_path, 1.0)).verdict == "promoted"
    assert aliases() == {"champion": 2}


def test_older_data_is_refused_however_well_it_scores(tmp_path):
    write_rows(tmp_path / "data/2026-02-01/rows.csv", range(40))
    write_rows(tmp_path / "data/2026-02-08/rows.csv", range(40, 60))
    gate(candidate(tmp_path, 5.0))
    decision = gate(candidate(tmp_path, 0.0, day=date(2026, 2, 2)))
    assert (decision.verdict, aliases()) == ("refused", {"champion": 1})
    assert "2026-02-01 against 2026-02-08" in decision.reason and "--version 2" in decision.reason


def test_a_champion_whose_date_folder_was_renamed_has_the_new_date(tmp_path):
    write_rows(tmp_path / "data/2026-02-20/rows.csv", range(60))
    gate(candidate(tmp_path, 2.0))
    (tmp_path / "data/2026-02-20").rename(tmp_path / "data/2026-02-02")
    assert gate(candidate(tmp_path, 2.0)).verdict == "unchanged"
    write_rows(tmp_path / "data/2026-02-09/rows.csv", range(60, 70))
    assert gate(candidate(tmp_path, 1.0)).verdict == "promoted"


def test_both_are_scored_on_the_new_test_set_less_what_the_champion_saw(tmp_path, home):
    gate(candidate(tmp_path, 2.0))
    [folder] = (home / "store/model").glob("*/")
    seen = (folder / "trained_on.txt").read_text()
    (folder / "trained_on.txt").write_text(seen.replace(seen[:8], "test-99\n", 1))
    (tmp_path / "data/more.csv").write_text("test-99,0.5,1000\ntest-98,0.5,-30\n")
    decision = gate(candidate(tmp_path, 1.0))
    # The first new row would add about 60 to both errors, and the second adds about 2.
    assert decision.scores["champion"] - decision.scores["candidate"] == pytest.approx(1, abs=0.3)
    assert 3 < decision.scores["champion"] < 6


def test_a_champion_that_this_store_lacks_comes_from_the_registry(tmp_path, home):
    gate(candidate(tmp_path, 1.0))
    shutil.rmtree(home / "store")
    scores = gate(candidate(tmp_path, 2.0)).scores
    assert scores["champion"] == pytest.approx(error_with(tmp_path, 1.0))


@pytest.mark.parametrize("damage", ["away", "unreadable"])
def test_a_candidate_is_judged_once_the_champion_can_be_scored_again(tmp_path, home, damage):
    gate(candidate(tmp_path, 2.0))
    shutil.rmtree(home / "store")
    [offset] = home.glob("artifacts/**/offset")
    if damage == "away":
        offset.unlink()
    else:
        offset.write_text("two")
    project = candidate(tmp_path, 1.0)
    decision = gate(project)
    assert decision.verdict == "refused" and "--version 2" in decision.reason
    offset.write_text("2.0")
    shutil.rmtree(home / "models")
    for copy in home.glob("store/model/*/offset"):
        copy.write_text(copy.read_text().replace("two", "2.0"))
    assert gate(project).verdict == "promoted"
