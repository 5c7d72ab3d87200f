"""A worker's side, in this process, with a released model of each recipe."""

import asyncio
import base64
import json
import shutil
import tempfile
from contextlib import closing

import pytest

from ml.engine.base.errors import Failure
from ml.engine.serving.following import Version
from ml.recipes.ranking.dataset import impression
from ml.tables.networks import CHECKSUMS, PARTS, READY, checksum
from pipelines.serving.answers import Answers
from pipelines.serving.messages import Extract, Flags, Load, Predict
from pipelines.serving.pool import Pool
from tests.recipes.cases import RECORDS
from tests.release.keeping import KEPT
from tests.release.test_kept_models import leaves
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
    newest = max(KEPT.glob(f"*/{case}"))
    answers, model = loaded(newest), load_model(newest)
    expected = getattr(model, "serve", model.predict)(inputs)
    assert predict(answers, {"inputs": inputs}) == (200, {"predictions": expected, "version": 7})
    assert predict(answers, {"inputs": []}) == (200, {"predictions": [], "version": 7})
    assert predict(answers, {"inputs": [{"no such column": 1}]})[0] == 422


def test_requests_that_go_together_each_get_their_own_answer():
    answers = loaded(RELEASED / "ranking")
    one, other = RECORDS["ranking"]
    inputs = [[one], [], [other | {"followers": "12"}, one], [one | {"followers": "many"}], [other]]
    bodies = [json.dumps({"inputs": own}).encode() for own in inputs]
    for chosen in (bodies[:3], [*bodies, b"{"]):
        replies = answers(list(map(Predict, chosen)), None)
        for body, reply in zip(chosen, replies, strict=True):
            status, alone = predict(answers, body)
            assert reply.status == status
            assert leaves(json.loads(reply.content)) == pytest.approx(leaves(alone), abs=1e-5)
    assert [reply.status for reply in replies] == [200, 200, 200, 422, 200, 422]


def test_the_pool_joins_waiting_requests_only_for_a_model_that_reads_rows_apart():
    class Spied(Pool):
        def _run(self, worker, task):
            sizes.append(len(task) if isinstance(task, list) else 1)
            return super()._run(worker, task)

    async def is_abandoned():
        return False

    async def ask_at_once(pool, records):
        tasks = [Predict(json.dumps({"inputs": [record]}).encode()) for record in records]
        sizes.clear()
        replies = await asyncio.gather(*(pool.answer(task, is_abandoned) for task in tasks))
        return [json.loads(reply.content)["predictions"][0] for reply in replies]

    async def use():
        with closing(
            Spied(Answers("it", tempfile.gettempdir()), Version(RELEASED / "own"))
        ) as pool:
            await pool.start()
            many = 3 * pool.size
            await ask_at_once(pool, RECORDS["own"] * many)
            assert max(sizes) == 1
            await pool.switch(Version(RELEASED / "ranking", 2))
            rows = [impression(number) for number in range(many)]
            expected = load_model(RELEASED / "ranking").predict(rows)
            assert leaves(await ask_at_once(pool, rows)) == pytest.approx(leaves(expected), 1e-4)
            assert max(sizes) > 1

    sizes = []
    asyncio.run(use())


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


def test_a_request_without_inputs_leaves_the_trial_its_blank_record(monkeypatch):
    def fail(*_):
        raise RuntimeError("its weights do not fit")

    monkeypatch.setattr("ml.recipes.ranking.masknet.MaskNet.forward", fail)
    trial = Load(Version(RELEASED / "ranking"), is_trial=True, recent=Predict(b'{"inputs": []}'))
    with pytest.raises(Failure, match="its weights do not fit"):
        Answers("it", tempfile.gettempdir())(trial, None)


@pytest.mark.parametrize("graph", ["detect", "split", "read", "relate"])
def test_the_trial_finds_a_network_that_would_fail_only_on_first_use(graph, tmp_path):
    copy = shutil.copytree(READY, tmp_path / "copy")
    own = copy / "detector/weights.safetensors"  # a mere copy of `ready`'s would never be opened
    own.write_bytes(own.read_bytes()[:-4] + bytes(4))
    (copy / CHECKSUMS).write_bytes(b"".join(checksum(copy, name) for name in PARTS))
    (copy / f"{graph}.onnx").write_bytes(b"torn")
    assert load_model(copy) and (copy / CHECKSUMS).exists()
    with pytest.raises(Failure, match=rf"{graph}\.onnx cannot be loaded"):
        loaded(copy)
