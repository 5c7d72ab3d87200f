"""`predict` keeps a person's files, and one input's failure is its own."""

import json
import math
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from ml.engine.base.errors import InputError
from ml.engine.serving.ledger import LEDGER, Entry, Ledger
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.record_files import _json_lines
from ml.reading.receipts import RECEIPTS
from tests.release.keeping import KEPT
from tests.support import state

RELEASED = KEPT / "0.1.0"
GRID, UNITABLE, FLOW = (RELEASED / name for name in ("grid", "unitable", "flow"))

OWN_RECIPE = """
from trainwright import Recipe, Step

def shout(model, inputs, out, kind, words, warn):
    def write(file):
        text = file.read_text()
        if text in ("memory", "bug"):
            raise MemoryError if text == "memory" else KeyError("oops")
        warn(f"{file}: it has {len(text)} letters")
        out.mkdir(exist_ok=True)
        with (out / "log").open("a") as log:
            log.write(f"{file}\\n")
        (out / f"{file.stem}.size").write_text(str(len(text)))
        (out / "part").write_text(text.upper())
        return (out / "part").replace(out / f"{file.stem}.{kind or 'loud'}")

    return {file: lambda file=file: write(file) for file in inputs}

steps = [Step("model", print), Step("evaluate", print, inputs=["model"])]
recipe = Recipe("own", steps, load=str, metric="none", predict=shout)
"""


@pytest.fixture
def data():
    Path("data").mkdir()
    for name in "ab":
        shutil.copy(RELEASED / "table.png", f"data/{name}.png")
    return Path("data")


@pytest.fixture
def own_model(tmp_path):
    (tmp_path / "own.py").write_text(OWN_RECIPE)
    (tmp_path / "own").mkdir()
    manifest = {"format": 1, "recipe": f"{tmp_path / 'own.py'}:recipe", "files": []}
    (tmp_path / "own/model.json").write_text(json.dumps(manifest))
    return tmp_path / "own"


@pytest.fixture
def predict(cli):
    def run(*arguments):
        result = cli("predict", *arguments, "--json")
        report = json.loads(result.out)
        assert result.status == int(bool(report["failed"]))
        return report

    return run


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_label_beside_its_image_is_kept_unless_overwrite_is_asked_for(predict, data):
    (data / "a.html").write_text("mine")
    for _ in range(2):
        report = predict(GRID, data, "--out", data.resolve())
        assert list(report["written"]) == ["data/b.png"]
        assert "--overwrite" in report["failed"]["data/a.png"]
    assert (data / "a.html").read_text() == "mine"
    assert not predict(GRID, data, "--out", data, "--overwrite")["failed"]
    assert "<table" in (data / "a.html").read_text()


@pytest.mark.parametrize("given", ["data", "data/scan.PDF"])
def test_a_pdf_is_not_passed_over_in_silence(cli, data, given):
    (data / "scan.PDF").write_bytes(b"%PDF-1.7")
    result = cli("predict", GRID, given)
    assert "such as data/scan.PDF, are not read; `trainwright extract`" in result.err


def test_a_correction_is_kept_wherever_the_folder_goes(predict, data, tmp_path, monkeypatch):
    predict(GRID, data, "--out", "out")
    Path("out/a.html").write_text("corrected")
    before = Path("out/b.html").read_text()
    monkeypatch.chdir(Path("out").rename(tmp_path / "moved"))
    monkeypatch.setenv("TRAINWRIGHT_HOME", str(tmp_path / "another home"))
    report = predict(UNITABLE, "../data", "--out", ".")
    assert "changed since" in report["failed"]["../data/a.png"]
    assert Path("a.html").read_text() == "corrected"
    assert Path("b.html").read_text() != before


def test_an_output_without_a_receipt_is_kept_until_it_is_overwritten_once(predict, data):
    Path("predictions").mkdir()
    Path("predictions/a.html").write_text("an old prediction")
    assert list(predict(GRID, data)["failed"]) == ["data/a.png"]
    assert not predict(GRID, data, "--overwrite")["failed"]
    assert not predict(GRID, data)["failed"]
    assert "<table" in Path("predictions/a.html").read_text()
    with Path("predictions", RECEIPTS).open("a") as receipts:
        receipts.write("0" * 64 + " torn")
    assert not predict(GRID, data, "--format", "md")["failed"]
    Path("predictions/a.md").write_text("corrected")
    assert list(predict(GRID, data, "--format", "md")["failed"]) == ["data/a.png"]


def test_outputs_and_receipts_are_no_inputs_and_no_part_of_a_source(predict, data):
    arguments = GRID, data, "--format", "png", "--out", "data/drawn"
    assert predict(*arguments) == predict(*arguments)
    listed = state().scanner.list_files(data / "drawn", ())
    assert list(listed) == ["a.png", "b.png"]
    assert len(predict(GRID, "data/drawn")["written"]) == 2


def test_a_file_of_warnings_goes_with_its_cause_unless_it_was_changed(predict, data):
    report = predict(UNITABLE, data, "--format", "csv")
    notes = [Path(f"predictions/{name}.csv.warnings.txt") for name in "ab"]
    assert notes[0].read_text().splitlines() == report["warnings"]["data/a.png"]
    notes[0].write_text("checked by me")
    assert list(predict(UNITABLE, data, "--format", "csv")["failed"]) == ["data/a.png"]
    assert not predict(GRID, data, "--format", "csv")["failed"]
    assert notes[0].read_text() == "checked by me" and not notes[1].exists()


def test_a_changed_picture_keeps_all_of_its_inputs_files_as_they_are(predict):
    Path("wanted.csv").write_text("class\n1\n2\n")
    for _ in range(2):
        assert not predict(FLOW, "wanted.csv")["failed"]
    Path("predictions/wanted/2-image.png").write_text("retouched")
    before = contents("predictions")
    assert "2-image.png has been changed" in predict(FLOW, "wanted.csv")["failed"]["wanted.csv"]
    assert contents("predictions") == before


def test_every_format_that_is_asked_for_is_written_from_one_prediction(predict, data):
    report = predict(GRID, "data/a.png", "--format", "xlsx", "--format", "png")
    files = ["predictions/a.xlsx", "predictions/a.png"]
    assert report == {
        "written": {"data/a.png": files},
        "failed": {},
        "warnings": {},
        "model": str(GRID),
    }
    assert all(Path(file).stat().st_size for file in files)
    Path("wanted.csv").write_text("class\n1\n")
    predict(FLOW, "wanted.csv", "--format", "csv", "--format", "jsonl")
    seed = json.loads(Path("predictions/wanted.jsonl").read_text())["seed"]
    assert pd.read_csv("predictions/wanted.csv")["seed"].tolist() == [int(seed)]


def test_each_bad_input_or_output_fails_alone(predict, cli, data):
    for name in ("data/deep", "empty", "predictions/a.html"):
        Path(name).mkdir(parents=True)
    shutil.copy(data / "a.png", data / "deep")
    Path("predictions/deep").touch()
    Path("data/dangling.png").symlink_to("nowhere")
    Path("data/loop.png").symlink_to("loop.png")
    report = predict(GRID, "absent.png", "empty", data)
    assert report["written"] == {"data/b.png": "predictions/b.html"}
    causes = {
        "absent.png": "No such file",
        "empty": "has no images",
        "data/a.png": "is a folder",
        "data/deep/a.png": "cannot be written",
        "data/dangling.png": "No such file",
        "data/loop.png": "symbolic links",
    }
    assert report["failed"].keys() == causes.keys()
    assert all(cause in report["failed"][name] for name, cause in causes.items())
    alone = cli("predict", GRID, "absent.png", "--json")
    assert alone.status == 2 and list(json.loads(alone.out)["failed"]) == ["absent.png"]


def test_an_input_is_never_replaced_and_stops_no_other(predict, data):
    (data / "b.png").rename(data / "b.jpg")
    report = predict(GRID, data, "--format", "png", "--out", data, "--overwrite")
    assert list(report["failed"]) == ["data/a.png"] and list(report["written"]) == ["data/b.jpg"]


def test_a_recipe_that_writes_its_own_files_is_guarded_too(predict, own_model):
    inputs = {"a.txt": "one", "b.txt": "memory", "c.txt": "bug", "d.txt": "two", "e.txt": "six"}
    for name, text in inputs.items():
        Path(name).write_text(text)
    Path("a.loud").write_text("mine")
    report = predict(own_model, *inputs, "--out", ".")
    assert report["written"] == {"d.txt": "d.loud", "e.txt": "e.loud"}
    assert "memory" in report["failed"]["b.txt"] and "KeyError" in report["failed"]["c.txt"]
    assert report["warnings"]["d.txt"] == ["it has 3 letters"]
    Path("d.size").write_text("corrected")
    report = predict(own_model, "a.txt", "d.txt", "e.txt", "--out", ".")
    assert list(report["failed"]) == ["a.txt", "d.txt"]
    assert (Path("a.loud").read_text(), Path("d.size").read_text()) == ("mine", "corrected")
    assert not predict(own_model, "a.txt", "d.txt", "--out", ".", "--overwrite")["failed"]
    assert Path("a.loud").read_text() == "ONE"


def test_a_hook_may_append_to_its_file_but_does_not_make_a_correction_its_own():
    def run(mode):
        with Outputs(Path(), overwrite=False).guarding(), Path("a.log").open(mode) as file:
            file.write("line")

    for mode in "waw":
        run(mode)
    Path("a.log").write_text("corrected ")
    run("a")
    with pytest.raises(InputError, match="has been changed"):
        run("w")
    assert Path("a.log").read_text() == "corrected line"


def test_a_hook_may_clear_its_folder_unless_it_holds_a_correction():
    file = Path("out/pages/a.txt")
    outputs = Outputs(Path("out"), overwrite=False)

    def run():
        with outputs.guarding():
            shutil.rmtree("out", ignore_errors=True)
            file.parent.mkdir(parents=True)
            file.write_text("read")

    run()
    run()
    file.write_text("corrected")
    outputs = Outputs(Path("out"), overwrite=False)
    with pytest.raises(InputError, match="has been changed"):
        run()
    assert file.read_text() == "corrected"


def write_often(writer):
    outputs = Outputs(Path(), overwrite=False)
    for number in range(100):
        outputs.write({Path("a.html"): f"{writer} {number}".encode()})


def test_two_at_once_take_each_others_files_for_their_own():
    with ProcessPoolExecutor(2) as processes:
        list(processes.map(write_often, "xy"))
    assert Path("a.html").read_text() in ("x 99", "y 99")


def test_json_lines_have_null_for_a_nan_at_any_depth():
    row = {"a": math.nan, "b": [1.0, {"c": math.inf}]}
    assert _json_lines([row]) == b'{"a": null, "b": [1.0, {"c": null}]}\n'


def test_a_ledger_line_of_a_later_release_is_read():
    Ledger(Path()).add(entry := Entry("a.pdf", "written", "1f", ".", "2027-01-01", version=2))
    line = json.loads(Path(LEDGER).read_text()) | {"pages": 3}
    Path(LEDGER).write_text(f"{json.dumps(line)}\n[]\n{{}}\n")
    assert Ledger(Path()).entries == {"a.pdf": entry}
