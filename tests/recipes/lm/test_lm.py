import math

import numpy as np
import pandas as pd
import pytest
import torch

from ml.datasets.stored import read_rows
from ml.recipes.lm.corpus import made_up_codes
from ml.recipes.lm.evaluation import score_sequence
from ml.recipes.lm.llama import Llama
from ml.recipes.lm.settings import PretrainSettings, Shape
from ml.recipes.lm.vocabulary import FRAME, Vocabulary
from tests.support import build, texts, write_project
from trainwright import load_model


def network(codebooks=0, **settings):
    torch.manual_seed(0)
    sizes = PretrainSettings(context=16, width=16, depth=2, hidden=16, **settings)
    model = Llama(sizes, Shape(tokens=30, codebooks=codebooks, codebook_size=8, text="text"))
    for parameter in model.parameters():
        parameter.data.normal_(std=0.3)
    return model


def project(folder, path, mode="text", **steps):
    settings = {"sources": {"texts": {"path": path}}, "options": {"mode": mode}, "steps": steps}
    return write_project(folder / "p.yaml", recipe="lm", preset="smoke", **settings)


def test_the_cache_gives_the_states_of_a_whole_pass():
    model, cache = network(2).eval(), []
    sequence = torch.randint(8, (1, 12, 3))
    sequence[0, 6:, 0] = FRAME
    parts = [model(part, cache) for part in sequence.split([5, *[1] * 7], dim=1)]
    torch.testing.assert_close(torch.cat(parts, dim=1), model(sequence))


def test_a_code_is_guessed_without_seeing_itself():
    model, states = network(3).eval(), torch.randn(1, 16)
    first, second = (model.frame_logits(states, torch.tensor([[1, code]])) for code in (2, 5))
    assert torch.equal(first[:, :2], second[:, :2]) and not torch.equal(first[:, 2], second[:, 2])


def test_gradient_checkpointing_changes_no_gradient():
    gradients = []
    for model in (network(dropout=0.2, gradient_checkpointing=on) for on in (False, True)):
        model.guess(torch.randint(30, (2, 9, 1))).token_losses.sum().backward()
        gradients.append(model.tokens.weight.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("length", [2, 17, 18, 61])
def test_scoring_counts_each_token_once(length):
    model = network().eval()
    model.tokens.weight.data.zero_()
    nats = score_sequence(model, np.full((length, 1), 5))["nats"]
    assert nats == pytest.approx((length - 1) * math.log(30))


def test_a_long_file_is_cut_without_loss_and_any_text_survives_the_tokenizer(tmp_path):
    text = "".join(f"Line {n}: 1,234.56 Müller 表\n" + "\n" * (n % 7 == 0) for n in range(400))
    text += "The end\n"
    (tmp_path / "book.txt").write_text(text, "utf-8")
    file = project(tmp_path, "book.txt", corpus={"passage": 200})
    passages = [
        row["text"] for row in read_rows(build(file, "corpus").path, "train", "val", "test")
    ]
    assert "".join(passages) == text and max(map(len, passages)) <= 200
    vocabulary, unseen = Vocabulary(build(file, "tokenizer").path), " Ωmega\t🙂  x"
    assert vocabulary.decode(vocabulary.prompt(unseen)[1:, 0].tolist()) == unseen
    [written] = load_model(build(file, "model").path).predict([text], max_tokens=80)
    assert written["continuation"]


def test_the_code_mode_learns_a_mapping_and_generates_it_back(tmp_path):
    words = ["red", "green", "blue", "yellow"]
    phrases = [f"{a} {b}" for a in words for b in words]
    rows = [{"text": text, "codes": made_up_codes(text, 16)} for text in phrases]
    long = {"text": "red", "codes": [[1] * 99, [1] * 99]}
    (tmp_path / "data").mkdir()
    pd.DataFrame([*rows * 4, long, {"text": "x", "codes": [[99], [1]]}]).to_parquet(
        "data/train.parquet"
    )
    for split in ("val", "test"):
        pd.DataFrame(rows).to_parquet(f"data/{split}.parquet")
    train = {"max_steps": 400, "batch_size": 16, "lr": 0.005}
    steps = {"corpus": {"codebook_size": 16}, "pretrain": {"width": 32, "depth": 2, "train": train}}
    file, events = project(tmp_path, "data", "semantic", **steps), []
    metrics = build(file, "evaluate", events=events).metrics
    assert metrics["exact_generations"] == metrics["code_top5"] == 1
    for warning in ("1 rows are longer", "below codebook_size, 16", "also among those"):
        assert warning in texts(events)
    [result] = load_model(build(file, "model").path).predict(["blue red"])
    assert result == {"codes": made_up_codes("blue red", 16), "cut_off": False}


def test_new_fine_tuning_data_does_not_redo_pretraining(cli, tmp_path):
    file = write_project(
        tmp_path / "p.yaml", recipe="lm", preset="smoke", options={"finetune": True}
    )
    more = ("--set", "sources.finetune_texts.0.synthetic=40")
    before, after = (cli("plan", file, *extra, "--json").json["steps"] for extra in ((), more))
    kept = {name for name in before if before[name]["key"] == after[name]["key"]}
    assert kept == {"texts", "corpus", "tokenizer", "dataset", "pretrain"}
