"""Registered models as MLflow's own server calls them."""

import base64
import json
import subprocess
import sys
import zipfile

import mlflow.pyfunc
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

from ml.engine.serving.packaging import as_pyfunc
from tests.recipes.cases import PROJECTS, RECORDS
from tests.release.keeping import KEPT
from tests.support import open_project, write_project

MODELS = KEPT / "0.1.0"


def packaged(case, folder):
    project = open_project(write_project(folder / "p.yaml", **PROJECTS[case]))
    return as_pyfunc(MODELS / case, project, folder)


@pytest.mark.parametrize("case", ["grid", "ranking", "text", "semantic", "flow"])
def test_every_kind_of_request_gets_the_same_answer(case, tmp_path):
    model = mlflow.pyfunc.load_model(str(packaged(case, tmp_path)))
    schema = model.metadata.get_input_schema()
    image = (MODELS / "table.png").read_bytes()
    records = RECORDS.get(case) or [{"image": base64.b64encode(image).decode()}] * 2
    names = [name for name in records[0] if name not in ("clicked", "replied")]
    assert set(schema.input_names()) >= set(names)

    def ask(**body):
        answer = invocations(json.dumps(body), "application/json", model, schema)
        return json.loads(answer.response)["predictions"]

    def refusal(**body):
        with pytest.raises(MlflowException) as caught:
            ask(**body)
        assert caught.value.get_http_status_code() == 400
        return caught.value.serialize_as_json()

    expected = ask(dataframe_records=records)
    assert len(expected) == 2
    rows = [[record[name] for name in names] for record in records]
    assert ask(dataframe_split={"columns": names, "data": rows}) == expected
    assert ask(inputs=records) == ask(instances=records) == expected
    assert ask(inputs={name: [record[name] for record in records] for name in names}) == expected
    csv = pd.DataFrame(rows, columns=names).to_csv(index=False)
    answer = invocations(csv, "text/csv", model, schema)
    assert json.loads(answer.response)["predictions"] == expected
    first = ask(dataframe_records=records[:1])
    assert ask(inputs=records[0]) == ask(instances=records[:1]) == first
    assert ask(inputs={name: [records[0][name]] for name in names}) == first
    assert "name the columns" in refusal(dataframe_split={"data": [[*row, "more"] for row in rows]})
    if case == "ranking":
        for values in ([[1.5, 10, 1, 2, 3, 4]], [1.5, 10], ["1.5"]):
            assert "name the columns" in refusal(inputs=values)
    if len(names) == 1:
        values = [value for [value] in rows]
        assert ask(inputs=values) == ask(instances=values) == model.predict(values) == expected
    if case == "grid":
        assert model.predict([image]) == expected[:1]


def test_a_model_brings_its_own_trainwright(tmp_path):
    folder = packaged("ranking", tmp_path)
    required = (folder / "requirements.txt").read_text().splitlines()
    [wheel] = [line for line in required if "trainwright" in line]
    assert wheel.startswith("wheels/") and zipfile.ZipFile(folder / wheel).testzip() is None
    install = ["install", "--quiet", "--no-index", "--no-deps", "--no-compile", "--target", "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, folder / wheel], check=True)
    code = "import trainwright, ml.engine.base.errors as e; print(e.__file__)"
    found = subprocess.check_output([sys.executable, "-c", code], cwd="site", text=True)
    assert found.startswith(str(tmp_path / "site"))
