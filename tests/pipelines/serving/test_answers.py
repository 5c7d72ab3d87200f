"""A worker's side, in this process, with a released model of each recipe."""

import base64
import json
import shutil
import tempfile

import pytest

from ml.engine.base.errors import Failure
from ml.engine.serving.following import Version
from ml.tables.networks import CHECKSUMS, READY
from pipelines.serving.answers import Answers
from pipelines.serving.messages import Extract, Flags, Load, Predict
from tests.recipes.cases import RECORDS
from tests.release.keeping import KEPT
from trainwright import load_model

RELEASED = KEPT / "0.2.0"


def loaded(folder):
    answers = Answers("it", tempfile.gettempdir())
    answers(Load(Version(folder, 7), is_trial=True), None)
    return answers


def predict(answers, body):
    reply = answers(Predict(body if isinstance(body, bytes) else json.dumps(body).encode()), None)
    return reply.status, json.loads(reply.content)


@pytest.mark.parametrize("case", [*RECORDS, "grid", "unitable"])
def test_every_recipe_answers_as_its_model_does(case):
    image = base64.b64encode((RELEASED / "table.png").read_bytes()).decode()
    inputs = RECORDS.get(case, [image])[:1]
    answers, model = loaded(RELEASED / case), load_model(RELEASED / case)
    expected = getattr(model, "serve", model.predict)(inputs)
    assert predict(answers, {"inputs": inputs}) == (200, {"predictions": expected, "version": 7})
    assert predict(answers, {"inputs": []}) == (200, {"predictions": [], "version": 7})
    assert predict(answers, {"inputs": [{"no such column": 1}]})[0] == 422


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_may_be_as_windows_saves_it(encoding):
    answers, body = loaded(RELEASED / "own"), {"inputs": RECORDS["own"]}
    assert predict(answers, json.dumps(body).encode(encoding)) == predict(answers, body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"inputs": ["caf\xe9"]}', "not JSON in UTF-8"),
        (b"[" * 5000, "nested deeper"),
        ([{"net": 1}], '{"inputs": [...]}'),
        ({"inputs": {"net": 1}}, '{"inputs": [...]}'),
        ({"inputs": [], "params": {}}, "'params' is not known"),
        ({"inputs": [{"gross": 1}]}, "KeyError: 'net'"),
    ],
    ids=range(7),
)
def test_a_bad_body_gets_its_cause(body, cause):
    status, answer = predict(loaded(RELEASED / "own"), body)
    assert status == 422 and cause in answer["detail"]


def test_only_a_table_model_extracts():
    reply = loaded(RELEASED / "own")(Extract(b"%PDF-", "a.pdf", Flags()), None)
    assert reply.status == 404 and b"no table model" in reply.content


@pytest.mark.parametrize("graph", ["detect", "split", "read", "relate"])
def test_the_trial_finds_a_network_that_would_fail_only_on_first_use(graph, tmp_path):
    copy = shutil.copytree(READY, tmp_path / "copy")
    (copy / f"{graph}.onnx").write_bytes(b"torn")
    assert load_model(copy) and (copy / CHECKSUMS).exists()
    with pytest.raises(Failure, match=rf"{graph}\.onnx cannot be loaded"):
        loaded(copy)
