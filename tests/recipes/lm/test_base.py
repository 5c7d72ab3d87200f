"""`lm` from a base, on tiny random ones."""

import json
import shutil
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file

from ml.datasets.stored import read_rows
from ml.engine.base.errors import Interrupted
from ml.engine.base.file_names import GIVE_UP, WEIGHTS, WORK
from ml.engine.store.store import Store
from ml.reading.parsing import BadRecord
from ml.recipes.lm.model import load_parts
from ml.recipes.lm.open_model.network import _untrained, load_base, take_trained, with_adapters
from ml.recipes.lm.open_model.packing import guess, pack, room_in, windows
from ml.recipes.lm.open_model.tokens import Tokens
from ml.recipes.lm.settings import Lora
from tests.pretend_gpu import pretend_gpu
from tests.release.keeping import KEPT
from tests.support import DAY, build, free_port, open_project, planned, state, texts, write_project
from trainwright import InputError, load_model

LORA = {"rank": 4}


def chat(*said):
    return [{"role": ("user", "assistant")[n % 2], "content": s} for n, s in enumerate(said)]


def write_records(file, records):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))


def project(folder, base=None, finetune=None, **settings):
    if not (folder / "data").exists():
        chats = (chat(f"{n} {'ab'[n % 2] * 4}", ("yes", "no")[n % 2]) for n in range(200))
        write_records(folder / "data/a.jsonl", ({"messages": turns} for turns in chats))
    sources = {"base": base or {"untrained": True}, "finetune_texts": {"path": "data"}}
    steps = {"finetune": {"lora": LORA} if finetune is None else finetune}
    return write_project(
        folder / "p.yaml", recipe="lm", preset="smoke", sources=sources, steps=steps, **settings
    )


def saved_base(folder, template=True, **sizes):
    torch.manual_seed(1)
    network, tokenizer = _untrained()
    if sizes:
        network.config.update(sizes)
        network = type(network)(network.config)
    tokenizer.chat_template = tokenizer.chat_template if template else None
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return {"path": str(folder)}


def learnt(tokens, turns):
    return [
        tokens.tokenizer.decode(own[own[:, 1] == 1, 0])
        for own in tokens.sequences({"messages": turns})
    ]


def test_adapters_learn_chats_beat_the_base_and_are_served_and_exported(cli, tmp_path):
    tuning = {"lora": LORA, "train": {"max_steps": 60, "batch_size": 8, "lr": 0.01}}
    file = project(tmp_path, saved_base(tmp_path / "base"), tuning)
    run = cli("run", file, "--json")
    steps, model = run.json["steps"], build(file, "model").path
    assert run.json["promoted"] and "for the base" in run.err
    assert not {"texts", "corpus", "tokenizer", "dataset", "pretrain"} & steps.keys()
    scores = steps["evaluate"]["metrics"]
    assert (scores["base/exact_answers"], scores["exact_answers"]) == (0, 1)
    assert all("lora_" in name for name in load_file(model / "weights.safetensors"))
    shutil.rmtree(tmp_path / "base")

    asked = ["7 bbbb", chat("120 aaaa"), {"Prompt": "31 bbbb"}, {"messages": chat("2 aaaa", "no")}]
    answers = [{"continuation": said, "cut_off": False} for said in ("no", "yes", "no", "yes")]
    loaded = load_model(file)
    assert loaded.predict(asked) == answers
    assert loaded.predict(["7 bbbb"], max_tokens=1) == [{"continuation": "n", "cut_off": True}]
    sampled = loaded.predict(asked, 8, temperature=9)
    assert sampled[:1] == loaded.predict(asked[:1], 8, temperature=9) != answers[:1]
    with pytest.raises(InputError, match="leave no room"):
        loaded.predict(["a" * 300])
    pd.DataFrame({"messages": [json.dumps(chat("7 bbbb"))]}).to_csv("in.csv", index=False)
    assert cli("predict", file, "in.csv").status == 0
    assert pd.read_csv("predictions/in.csv")["continuation"].tolist() == ["no"]

    source = state().tracker.client.get_model_version("p", "1").source
    served, one = mlflow.pyfunc.load_model(source), {"messages": chat("7 bbbb")}
    for request in (["7 bbbb"], [one], one, pd.DataFrame([one]), [{"text": "7 bbbb"}]):
        assert served.predict(request) == answers[:1], request
    assert "peft" in Path(mlflow.pyfunc.get_model_dependencies(source)).read_text()

    assert cli("export", file, "--out", "out").status == 0
    exported = transformers.AutoModelForCausalLM.from_pretrained("out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    ids = tokenizer.apply_chat_template(
        chat("7 bbbb"), add_generation_prompt=True, return_tensors="pt"
    )
    take_trained(unmerged := with_adapters(load_base(model / "base"), Lora(**LORA)), model)
    torch.testing.assert_close(exported(**ids).logits, unmerged(**ids).logits, atol=1e-4, rtol=0)
    assert tokenizer.decode(exported.generate(**ids, max_new_tokens=9)[0]).endswith("a:no<|end|>")


def test_a_first_version_that_is_no_better_than_its_base_is_not_promoted(cli, tmp_path):
    run = cli(
        "run", project(tmp_path, finetune={"lora": LORA, "train": {"max_steps": 0}}), "--json"
    )
    assert not run.json["promoted"] and "for the base" in run.err


def test_all_weights_learn_plain_texts_and_go_on_from_the_champion(cli, tmp_path):
    def add(day, numbers):
        records = ({"Text": f"<|turn|> {n}: " + "la " * (n % 20)} for n in numbers)
        write_records(tmp_path / f"data/{day}/a.jsonl", records)

    add(DAY, range(150))
    tuning = {"context": 32, "gradient_checkpointing": True, "train": {"lr": 0.01}}
    file = project(tmp_path, finetune=tuning, options={"init_from": "champion"})
    first = cli("run", file, "--date", DAY, "--json")
    assert first.json["promoted"] and "learnt in parts" in first.err
    assert "exact_answers" not in first.json["steps"]["evaluate"]["metrics"]
    assert not list(build(file, "model").path.glob("base/*.safetensors"))
    written = load_model(file).predict(["la la"], 9, temperature=0)[0]["continuation"]
    assert written and set(written) <= set("la ")
    add(later := DAY + timedelta(1), range(150, 170))
    events = []
    second = build(file, "finetune", day=later, events=events)
    assert "starting from the weights" in texts(events)
    assert second.metrics["val_loss"] < first.json["steps"]["finetune"]["metrics"]["val_loss"]
    other = project(tmp_path, saved_base(tmp_path / "b"), tuning, options={"init_from": "champion"})
    build(other, "finetune", day=later, events=events)
    assert "has another base" in texts(events)


@pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN")
def test_it_trains_scores_and_predicts_by_cudas_rules(tmp_path, monkeypatch):
    # Which kernel takes grouped heads is for transformers to choose.
    monkeypatch.setattr(
        "transformers.integrations.sdpa_attention.use_gqa_in_sdpa", lambda *_: False
    )
    sources, steps = {"base": {"untrained": True}}, {"finetune": {"lora": LORA}}
    file = write_project(
        tmp_path / "p.yaml", recipe="lm", preset="smoke", sources=sources, steps=steps
    )
    with pretend_gpu() as gpu:
        assert "base/exact_answers" in build(file, "evaluate").metrics
        assert load_model(build(file, "model").path).to("cuda").predict(["Who?"], 2, 1.0)
    assert gpu.backward_passes == 6


def test_only_the_assistants_turns_are_learnt_whatever_the_template():
    tokens, turns = Tokens(_untrained()[1]), chat("a?", "b", "c?", "d", "thanks")
    assert learnt(tokens, turns) == ["b<|end|>d<|end|>"]
    with pytest.raises(BadRecord, match="control token"):
        learnt(tokens, chat("a<|end|>", "b"))
    # It marks only the last answer, and ends none.
    tokens = Tokens(_untrained()[1])
    tokens.tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ '*' if loop.last and m.role != 'user' }}"
        "{{ m.content }}\n{% endfor %}{{ 'assistant: ' if add_generation_prompt }}"
    )
    assert learnt(tokens, turns) == ["*b<|end|>", "*d<|end|>"]


@pytest.mark.parametrize(
    ("kind", "settings", "sharing"),
    [
        ("llama", {}, {"position_ids", "is_opening"}),
        ("gpt2", {"attn_implementation": "eager"}, {"position_ids", "is_opening"}),
        ("mistral", {"sliding_window": 6, "num_key_value_heads": 1}, {"position_ids"}),
        ("mamba", {}, set()),
    ],
)
def test_sequences_of_a_batch_do_not_see_each_other(kind, settings, sharing):
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.3, **sizes, **settings)
    network = transformers.AutoModelForCausalLM.from_config(config).eval()
    rng = np.random.default_rng(0)
    tokens = ([7, 8, 9, *rng.integers(50, size=size)] for size in (19, 4, 9, 2))
    sequences = [np.column_stack([own, np.arange(len(own)) > 2]) for own in tokens]
    batch = pack(sequences, room_in(network))
    assert batch.keys() - {"input_ids", "targets", "owners"} == sharing
    logits, targets, owners = guess(network, batch)
    for number, own in enumerate(map(torch.from_numpy, sequences)):
        alone = network(own[None, :, 0]).logits[0, 2:-1]
        torch.testing.assert_close(logits[owners == number], alone, atol=1e-4, rtol=0)
        assert targets[owners == number].tolist() == own[3:, 0].tolist()


def test_windows_learn_each_token_once():
    sequence = np.column_stack([np.arange(50), np.arange(50) > 20])
    parts = list(windows(sequence, 8, 4))
    assert max(map(len, parts)) == 9
    assert np.concatenate([p[p[:, 1] == 1, 0] for p in parts]).tolist() == list(range(21, 50))


def test_bad_conversations_are_set_aside_by_their_line(cli, tmp_path):
    bad = [chat("a?"), [{"from": "human"}], chat("a?", ""), [{"role": "bot"}], "hello"]
    file = project(tmp_path)
    write_records(tmp_path / "data/b.jsonl", [*({"messages": own} for own in bad), {"x": 1}])
    rejected = cli("check", file, "--json").json["rejected"]
    causes = ["no turn of the", "a 'role'", "is empty", "role 'bot'", "a list", "has neither"]
    for line, (item, cause) in enumerate(zip(rejected, causes, strict=True), 1):
        assert item["line"] == line and cause in item["reason"]


def test_one_question_with_other_tools_is_another_sample(tmp_path):
    file = project(tmp_path)
    offers = [("clock", "noon"), ("map", "I cannot tell"), ("map", "No idea")]
    records = ({"messages": chat("Time?", said), "tools": [{"name": n}]} for n, said in offers)
    write_records(tmp_path / "data/b.jsonl", records)
    rows = read_rows(build(file, "finetune_corpus").path, "train", "val", "test")
    kept = [row["messages"][1]["content"] for row in rows if "tools" in row]
    assert kept == ["noon", "No idea"]


@pytest.fixture
def hub(monkeypatch):
    """It refuses each model with the error that the model's name gives."""

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404 if "Revision" in self.path else 401)
            self.send_header("X-Error-Code", self.path.split("/")[2])
            self.end_headers()

        def log_message(self, *_):
            pass

    def point_at(port):
        address = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(server.server_port)
        yield point_at
        server.shutdown()


def test_an_unusable_base_is_named_before_any_training(tmp_path, home, hub, monkeypatch):
    def refused(base, cause):
        with pytest.raises(InputError, match=cause):
            build(project(tmp_path, base), "finetune")
        assert not (home / "store/finetune").exists()

    refused({"hub": "a/RepoNotFound"}, "the base a/RepoNotFound is not on the hub")
    refused({"hub": "a/GatedRepo"}, "is gated: accept its terms .* HF_TOKEN")
    refused({"hub": "a/RevisionNotFound", "revision": "v9"}, "no such `revision`")
    hub(free_port())
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    refused({"hub": "a/b"}, "Check the network")
    base = saved_base(tmp_path / "plain", template=False)
    refused(base, "has no chat template")
    own = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "plain/config.json").write_text(json.dumps(own))
    refused(base, "needs code of its own")


def test_settings_suit_the_base_or_are_refused(tmp_path):
    files = (project(tmp_path, finetune=tuning) for tuning in ({}, {"lora": {}}))
    assert [open_project(file).configs["finetune"].train.lr for file in files] == [3e-5, 5e-4]
    with pytest.raises(InputError, match="goes with the source `base`"):
        open_project(project(tmp_path), "sources.base=[]", "options.finetune=true")
    with pytest.raises(InputError, match="trained without a base"):
        open_project(project(tmp_path, options={"init_from": str(KEPT / "0.2.0/lm")}))


def test_our_own_llama_is_exported_with_its_logits_and_tokens(cli, tmp_path):
    steps = {"pretrain": {"depth": 2, "rope_base": 50.0, "train": {"lr": 0.05}}}
    file = write_project(tmp_path / "p.yaml", recipe="lm", preset="smoke", steps=steps)
    for out, model in {"new": build(file, "model").path, "old": KEPT / "0.1.0/lm"}.items():
        assert cli("export", model, "--out", out).status == 0
        (vocabulary, own), text = load_parts(model), "The baker <|end|> Müller  1,234"
        tokenizer = transformers.AutoTokenizer.from_pretrained(out)
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        assert ids[0].tolist() == vocabulary.prompt(text)[:, 0].tolist()
        assert tokenizer.decode(ids[0], skip_special_tokens=True) == text
        logits = transformers.AutoModelForCausalLM.from_pretrained(out)(ids).logits
        torch.testing.assert_close(logits, own.token_logits(own(ids[..., None])), atol=1e-4, rtol=0)
    assert "semantic mode" in cli("export", KEPT / "0.2.0/semantic", "--out", "codes").err


@pytest.mark.slow
def test_two_ranks_score_the_base_as_one_would(tmp_path):
    file = project(tmp_path)
    shutil.rmtree((shared := build(file, "baseline", "runtime.devices=2")).path)
    alone = build(file, "baseline")
    assert alone.status == "built" and alone.metrics == pytest.approx(shared.metrics, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_adapters_on_two_ranks_match_one_and_resume_exactly(strategy, tmp_path, home):
    train = {"max_steps": 40, "batch_size": 5, "lr": 0.002, "log_every": 1}
    # Layers of this size are divided one by one, and each is then computed twice.
    base = saved_base(tmp_path / "base", intermediate_size=2700, initializer_range=0.05)
    file = project(tmp_path, base, {"lora": LORA, "gradient_checkpointing": True, "train": train})
    two, events = f"runtime={{devices: 2, strategy: {strategy}}}", []

    def weights(*overrides, **arguments):
        return load_file(build(file, "finetune", *overrides, **arguments).path / WEIGHTS)

    unbroken = weights(two, "name=two", store=Store(tmp_path / "two"))
    alone = weights("name=one", store=Store(tmp_path / "one"))
    torch.testing.assert_close(unbroken, alone, atol=1e-4, rtol=1e-3)

    work = planned(file)["finetune"].path.with_suffix(".partial") / WORK

    class Stopping(list):
        def append(self, event):
            if "parameters on" in texts([event]):
                (work / GIVE_UP).touch()

    with pytest.raises(Interrupted):
        build(file, "finetune", two, events=Stopping())
    [checkpoint] = work.parent.glob("*.ckpt")
    assert torch.load(checkpoint)["state_dict"].keys() == unbroken.keys()
    (work / GIVE_UP).unlink(missing_ok=True)
    torch.testing.assert_close(weights(two, events=events), unbroken, atol=0, rtol=0)
    assert f"resuming from step {int(checkpoint.stem[5:])}" in texts(events)
