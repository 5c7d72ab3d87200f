"""A person's choice of champion stands until a person ends it."""

import re
import shlex

import pytest

from ml.engine.running.promotion import apply_gate, is_judged
from ml.engine.running.rollback import release_champion, set_champion
from ml.engine.running.versions import Versions
from tests.engine.running.test_gate import candidate, client, gate
from tests.support import open_project, state


def versions():
    return Versions.read("p", state())


def in_mlflow(project, number):
    client().set_registered_model_alias("p", "champion", str(number))


@pytest.mark.parametrize("roll_back", [set_champion, in_mlflow])
def test_a_rollback_holds_until_it_is_released(tmp_path, roll_back):
    gate(tmp_path, [0.5])
    gate(tmp_path, [0.6])
    roll_back(open_project(tmp_path / "p.yaml"), 1)
    assert versions().hold == "version 1 was made champion by hand"
    assert gate(tmp_path, [0.4]).verdict == "lost"
    project = candidate(tmp_path, [0.7])
    held = apply_gate(project, lambda _: None)
    assert held.verdict == "held"
    assert held.scores == pytest.approx({"candidate": 0.7, "champion": 0.5})
    assert versions().aliases == {"champion": 1, "challenger": 4} and is_judged(project, 4)
    last = versions().last_decision
    assert (last.version, last.reason, last.scores) == (4, held.reason, held.scores)

    replaced = versions().all[2].tags
    assert replaced["trainwright.decision"] == "replaced"
    assert not any("new champion" in value for value in replaced.values())
    assert float(replaced["trainwright.decision.candidate"]) == pytest.approx(0.6)

    release_champion(project)
    assert not versions().hold and not is_judged(project, 4)
    assert apply_gate(project, lambda _: None).verdict == "promoted"
    assert versions().aliases == {"champion": 4} and not versions().hold
    assert "until version 4 won" in versions().all[1].tags["trainwright.decision.reason"]


def test_a_promotion_by_hand_keeps_what_the_gate_found(tmp_path):
    gate(tmp_path, [0.5])
    lost = gate(tmp_path, [0.4])
    before = versions().all[2].tags
    set_champion(open_project(tmp_path / "p.yaml"), 2)
    tags = versions().all[2].tags
    for detail in ("candidate", "champion", "samples", "interval", "page"):
        assert tags[f"trainwright.decision.{detail}"] == before[f"trainwright.decision.{detail}"]
    assert tags["trainwright.decision.overruled"] == lost.reason
    assert "by hand" in tags["trainwright.decision.reason"]


def test_the_commands_that_it_names_run(cli, tmp_path):
    def run_the_one_in(text):
        [line] = re.findall(r"`trainwright (.*?)`", text)
        result = cli(*shlex.split(line))
        assert result.status == 0, result.err
        return result.out

    folder = tmp_path / "my configs"
    gate(folder, [0.5])
    file = folder / "p.yaml"
    assert cli("promote", file, "--hold", "--release").status == 2
    assert "version 1 is held as the champion" in cli("promote", file, "--hold").out
    held = gate(folder, [0.6])
    assert "Held" in cli("status", file).out
    assert "Version 2 against version 1" in run_the_one_in(versions().all[2].description)
    assert "no longer held" in run_the_one_in(held.reason)
    assert cli("promote", file, "--json").json["promoted"]
    assert "--release" in cli("promote", file, "--version", 1).out and versions().hold
