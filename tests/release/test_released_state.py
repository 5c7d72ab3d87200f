"""What each release really stored, as `kept_home` froze it, in the hands of today's code."""

import json
import re
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.pipelines.review.reviewing import Review
from tests.release.keeping import KEPT
from tests.release.kept_home import ARCHIVE, PLACE
from tests.release.test_kept_models import SOMEONES, assert_alike
from tests.support import open_project, state
from trainwright import load_model

RELEASES = ["0.1.0", "0.2.0", "0.3.0"]


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """The team's folder is the working directory, in another place than where it was made."""
    with tarfile.open(KEPT / request.param / ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TRAINWRIGHT_PROJECTS", str(tmp_path))
    if request.param == "0.1.0":  # its models only name their recipe
        monkeypatch.syspath_prepend(tmp_path)
    return request.param


def records():
    return [json.loads(file.read_bytes()) for file in Path().glob("home/store/*/*/step.json")]


def test_its_store_and_its_versions_open_whole(release, cli):
    stored = records()
    assert len(stored) > 20
    for record in stored:
        assert state().store.find(record["step"], record["key"]).metrics == record["metrics"]
    assert cli("gc", "--delete").status == 0
    Path("home/store").rename("the store")  # so that MLflow's own files have to serve
    Path("home/models").rename("downloads")
    table = json.loads(load_model("tables.yaml").predict("pile/0.png").to_json())
    line = [load_model(f"models:/line/{number}").predict(0.5) for number in (1, 2, 3)]
    assert_alike({"table": table, "line": line}, json.loads(Path("predicted.json").read_bytes()))
    assert load_model("line.yaml").offset == 1 and load_model("models:/line@challenger").offset == 3
    assert cli("status", "line.yaml").status == 0


def test_mlflow_itself_loads_its_champion(release):
    import mlflow.pyfunc

    source = state().tracker.client.get_model_version_by_alias("line", "champion").source
    answer = mlflow.pyfunc.load_model(source).predict(0.5)
    assert answer == pytest.approx(json.loads(Path("predicted.json").read_bytes())["line"][1])


def test_its_labels_read_the_same(release, cli):
    def tables(folder):
        return {file.name: file.read_text("utf-8") for file in Path(folder).glob("*.html")}

    assert cli("check", "tables.yaml", "--export", "today").status == 0
    assert tables("today") == tables("labels as read") and len(tables("today")) >= 14


@pytest.mark.parametrize("release", RELEASES[2:], indirect=True)
def test_its_pages_drafts_and_versions_open_in_review(release, ready):
    with Review(ready, folder="labels") as review:
        for address, shown in json.loads(Path("reviewed.json").read_bytes()).items():
            if "status" in shown and shown["status"] == "skipped":  # it is read anew
                shown = {"status": "skipped"}
            assert_alike(review.client.get(address).json, shown)
        assert not review.warnings


def test_its_champion_of_a_users_recipe_meets_a_better_model(release, cli):
    settings = yaml.safe_load(Path("line.yaml").read_text())
    Path("line.yaml").write_text(yaml.safe_dump(settings | {"steps": {"model": {"offset": 0.0}}}))
    better = cli("run", "line.yaml", "--json")
    if release != "0.1.0":  # which did not record the code that a step ran
        assert better.steps("built") == {"model", "evaluate", "register"}
    if release in RELEASES[2:]:  # their champion is held
        assert not better.json["promoted"] and cli("status", "line.yaml", "--json").json["hold"]
        assert cli("promote", "line.yaml", "--release").status == 0
        better = cli("run", "line.yaml", "--json")
    assert better.json["promoted"] and "for version 2" in better.err


@pytest.mark.slow
def test_its_table_project_goes_on_from_its_work_and_its_champion(release, cli):
    made = {r["step"]: r["identity"].get("version") for r in records() if is_of_tables(r)}
    project = open_project(Path("tables.yaml"))
    # Only a step whose version has risen is built again, with all that follows it.
    risen = {name for name, step in project.steps.items() if step.version > made.get(name, 0)}
    reused = {name for name in project.steps if not risen & set(project.names(name))}
    again = cli("run", "tables.yaml", "--json")
    assert again.steps("cached") >= reused and "version 1" in again.err
    assert "cannot be compared" not in again.err


def is_of_tables(record):
    return record["identity"].get("recipe") == "table"


def test_it_says_nothing_of_the_machine_that_froze_it(release):
    with tarfile.open(KEPT / release / ARCHIVE) as archive:
        assert {(member.uname, member.gname) for member in archive} == {("", "")}
        for member in filter(tarfile.TarInfo.isfile, archive):
            data = archive.extractfile(member).read()
            data = re.sub(rb"%b[\w/]*|\bhome/" % bytes(PLACE), b"", data)
            assert not SOMEONES.search(data), member.name
