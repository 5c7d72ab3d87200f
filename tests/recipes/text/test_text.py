import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import save_file

from ml.datasets.stored import read_rows
from ml.nn.saved import write_settings
from ml.recipes.text.dataset import ticket
from ml.recipes.text.evaluation import score_classes
from ml.recipes.text.model import Classifier
from ml.recipes.text.pretrained import empty_encoder
from ml.recipes.text.settings import FinetuneSettings
from ml.recipes.text.vocabulary import Vocabulary
from tests.release.keeping import KEPT
from tests.support import build, write_project
from trainwright import InputError, load_model

TICKETS = pd.DataFrame(map(ticket, range(200)), columns=["text", "label"])


def project(folder, files, encoder=None, **steps):
    for name, rows in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_json(folder / "data" / name, orient="records", lines=True)
    sources = {"texts": {"path": "data"}, "encoder": encoder or {"untrained": True}}
    return write_project(
        folder / "p.yaml", recipe="text", preset="smoke", sources=sources, steps=steps
    )


def test_it_learns_and_registers_classes_of_any_name(cli, tmp_path):
    rows = pd.DataFrame(
        {"text": f"{letter * 9} {n}", "label": label}
        for letter, label in (("x", "C++ & co"), ("y", ".."))
        for n in range(40)
    )
    file = project(tmp_path, {"a.jsonl": rows}, finetune={"train": {"max_steps": 40, "lr": 0.01}})
    metrics = cli("run", file, "--json").json["steps"]["evaluate"]["metrics"]
    assert metrics["f1"] == metrics["C++ & co/recall"] == 1
    short, long = load_model(file).predict(["xxxxxxx", "y" * 500])
    assert (short["prediction"], short["truncated"]) == ("C++ & co", False)
    assert (long["prediction"], long["truncated"]) == ("..", True)
    assert load_model(file).predict(["xxxxxxx"])[0]["confidence"] == pytest.approx(
        short["confidence"]
    )


def test_a_rare_class_is_in_every_split_and_a_later_label_wins(tmp_path):
    rare = pd.DataFrame({"text": ["one", "two", "three"], "label": "legal"})
    files = {
        "a.jsonl": pd.concat([TICKETS, rare]),
        "2026-02-01/b.jsonl": TICKETS[:9].assign(label="x"),
    }
    dataset = build(project(tmp_path, files), "dataset")
    labels = [
        [row["label"] for row in read_rows(dataset.path, s)] for s in ("train", "val", "test")
    ]
    assert [split.count("legal") for split in labels] == [1, 1, 1]
    assert (sum(split.count("x") for split in labels), dataset.metrics["replaced"]) == (9, 9)


def test_an_unknown_label_is_named_before_training(cli, tmp_path):
    test = pd.DataFrame({"text": ["hello"], "label": ["biling"]})
    file = project(tmp_path, {"train.jsonl": TICKETS, "test.jsonl": test})
    for command in ("check", "run"):
        result = cli(command, file)
        assert result.status == 1 and "test.jsonl, line 1: the label 'biling'" in result.err


def test_an_encoder_comes_from_a_folder_and_the_model_needs_it_no_more(tmp_path):
    tiny = build(project(tmp_path, {"a.jsonl": TICKETS}), "pretrained").path
    transformers.AutoModel.from_pretrained(tiny).save_pretrained(tmp_path / "own")
    file = project(tmp_path, {}, {"path": "own"})
    with pytest.raises(InputError, match="the encoder own"):
        build(file, "pretrained")
    letters = [*"abcdefghijklmnopqrstuvwxyz", "[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    (tmp_path / "own/vocab.txt").write_text("\n".join(letters))
    model = build(file, "model").path
    shutil.rmtree(tmp_path / "own")
    assert load_model(model).predict(["a b"])[0]["prediction"] in set(TICKETS["label"])


def test_scores_are_weighted_by_the_true_classes():
    metrics = score_classes(["a", "a", "a", "b"], ["a", "a", "c", "a"])
    assert (metrics["a/f1"], metrics["b/f1"], metrics["f1"]) == pytest.approx((2 / 3, 0, 0.5))


def test_a_missing_extra_gives_its_install_command(tmp_path):
    file = project(tmp_path, {"a.jsonl": TICKETS})
    code = "import sys; sys.modules['transformers'] = None; from pipelines.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "run", file], capture_output=True, text=True)
    assert done.returncode == 1 and "pip install 'transformers>=5'" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("pooling", ["mean", "first"])
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "mpnet"])
def test_an_export_gives_the_same_logits_in_transformers(family, pooling, cli, tmp_path):
    model = shutil.copytree(KEPT / "0.2.0/text", tmp_path / "model")
    old = transformers.AutoConfig.from_pretrained(model)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=old.vocab_size, pad_token_id=0, initializer_range=0.2, **sizes
    )
    config.save_pretrained(model)
    write_settings(settings := FinetuneSettings(pooling=pooling), model)
    own = Classifier(empty_encoder(model), settings, 4).eval()
    own.head.weight.data.normal_()
    save_file({f"model.{n}": v for n, v in own.state_dict().items()}, model / "weights.safetensors")

    result, texts = cli("export", model, "--out", "out"), ["my refund", "it is late " * 30]
    assert result.status == 0, result.err
    encoded = Vocabulary(model).encode({"text": text} for text in texts)
    expected = own([text.ids for text in encoded])
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    if (family, pooling) == ("mpnet", "mean"):  # its attention always favours some places
        assert "AutoModelForTokenClassification" in result.out
        logits = transformers.AutoModelForTokenClassification.from_pretrained("out")(**batch).logits
        torch.testing.assert_close(logits[1].mean(dim=0), expected[1], atol=1e-4, rtol=0)
        return
    exported = transformers.AutoModelForSequenceClassification.from_pretrained("out")
    torch.testing.assert_close(exported(**batch).logits, expected, atol=1e-4, rtol=0)
    assert list(exported.config.id2label.values()) == load_model(model).classes
