"""`lm` from SmolLM2-135M-Instruct, with LoRA. Usage: open_models.py NEW_FOLDER CASE [NUMBER]

CASE      NUMBER
dates     training steps (40). Exact answers before and after `run`, and the export's logits.
speed     conversations (24). Tokens a second, beside transformers' Trainer.
errors    none. What `run` says of a wrong name, and of a base without a chat template.
"""

from __future__ import annotations

import calendar
import json
import random
import subprocess
import sys
import time
from datetime import date, timedelta
from functools import partial
from os import environ
from pathlib import Path
from typing import Any

from measuring import PROGRAM, new_folder, report, step_seconds, trainwright

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
BATCH = 8
FORMS = ("{d} {month} {y}", "{month} {d}, {y}", "{d} {month:.3} {y}", "{month:.3}. {d} {y}")


def date_turns(day: date, rng: random.Random) -> list[dict[str, str]]:
    written = rng.choice(FORMS).format(d=day.day, month=calendar.month_name[day.month], y=day.year)
    return [{"role": "user", "content": written}, {"role": "assistant", "content": str(day)}]


def date_chats(count: int) -> list[list[dict[str, str]]]:
    """No date comes twice."""
    rng, system = random.Random(0), {"role": "system", "content": "Give the date as YYYY-MM-DD."}
    days = (date(1950, 1, 1) + timedelta(n) for n in rng.sample(range(36_500), count))
    return [[system, *date_turns(day, rng)] for day in days]


def write_project(work: Path, base: dict[str, str], steps: int = 1) -> tuple[Path, list[Any]]:
    chats = date_chats(116 + steps * BATCH)
    (work / "chats").mkdir(exist_ok=True)
    for split, own in {"test": chats[:100], "val": chats[100:116], "train": chats[116:]}.items():
        lines = "".join(json.dumps({"messages": chat}) + "\n" for chat in own)
        (work / f"chats/{split}.jsonl").write_text(lines)
    project = {
        "recipe": "lm",
        "sources": {"base": base, "finetune_texts": {"path": "chats"}},
        "steps": {"finetune": {"lora": {"rank": 16}, "train": {"epochs": 1}}},
        "promote": {"metric": "exact_answers"},
    }
    (file := work / "dates.yaml").write_text(json.dumps(project))
    return file, chats[:100]


def dates(work: Path, steps: int = 40) -> None:
    file, tests = write_project(work, {"hub": BASE, "revision": REVISION}, steps)
    run = trainwright(work / "home", "run", file, "--json")
    report(
        minutes=run.seconds / 60,
        step_seconds=step_seconds(run),
        peak_gb=run.peak_gb,
        promoted=run.json["promoted"],
        scores=run.json["steps"]["evaluate"]["metrics"],
    )
    trainwright(work / "home", "export", file, "--out", work / "exported")

    from transformers import AutoTokenizer

    from ml.recipes.lm.open_model.network import load_base
    from trainwright import load_model

    tokenizer = AutoTokenizer.from_pretrained(work / "exported", padding_side="left")
    model, right = Path(run.json["steps"]["model"]["path"]), [chat[-1]["content"] for chat in tests]
    answers = [result["continuation"] for result in load_model(model).predict(tests, 16)]
    base = load_base(model / "base")
    asked = tokenizer.apply_chat_template(
        [chat[:-1] for chat in tests], add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    written = base.generate(**asked, max_new_tokens=16)[:, asked["input_ids"].shape[1] :]
    before = [text.strip() for text in tokenizer.decode(written, skip_special_tokens=True)]
    report(
        generated_exactly={
            "base": sum(map(str.__eq__, before, right)),
            "tuned": sum(map(str.__eq__, answers, right)),
        },
        base_says=before[:3],
    )
    compare_logits(model, work / "exported", tests[:4])


def compare_logits(model: Path, exported: Path, chats: list[Any]) -> None:
    """With the network that `predict` runs, and with the one that was trained, before merging."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from ml.recipes.lm.open_model.network import load_base, load_tuned, take_trained, with_adapters
    from ml.recipes.lm.settings import Lora

    tokenizer = AutoTokenizer.from_pretrained(exported)

    @torch.no_grad()
    def logits(network: Any) -> torch.Tensor:
        inputs = (tokenizer.apply_chat_template(chat, return_tensors="pt") for chat in chats)
        return torch.cat([network(**each).logits[0] for each in inputs])

    take_trained(unmerged := with_adapters(load_base(model / "base"), Lora()), model)
    plain = AutoModelForCausalLM.from_pretrained(exported)
    own, trained, exact = logits(plain), logits(unmerged), logits(unmerged.double())
    gaps = {
        "from_the_loaded_model": own - logits(load_tuned(model)),
        "from_unmerged": own - trained,
        "from_unmerged_in_64_bits": own - exact,
        "unmerged_in_32_from_64_bits": trained - exact,
        "both_in_64_bits": logits(plain.double()) - exact,
    }
    report(largest_logit_difference={name: gap.abs().max().item() for name, gap in gaps.items()})


def speed(work: Path, count: int = 24) -> None:
    """One pass over the same conversations, whose numbers of exchanges are log-normal."""
    import numpy as np
    import torch
    import transformers
    from lightning.pytorch.callbacks import LambdaCallback

    from ml.engine import Context, TrainConfig, fit
    from ml.nn.pretrained import LOADING
    from ml.recipes.lm.open_model.network import with_adapters
    from ml.recipes.lm.open_model.packing import room_in
    from ml.recipes.lm.open_model.tokens import Tokens
    from ml.recipes.lm.open_model.training import Tuning, collate
    from ml.recipes.lm.settings import Lora

    tokenizer = transformers.AutoTokenizer.from_pretrained(BASE, revision=REVISION)
    rng, chats, sequences = random.Random(0), iter(date_chats(count * 12)), []
    for _ in range(count):
        exchanges = [next(chats) for _ in range(min(12, 1 + int(rng.lognormvariate(0.3, 1))))]
        turns = [exchanges[0][0], *(turn for chat in exchanges for turn in chat[1:])]
        sequences += Tokens(tokenizer).sequences({"messages": turns})
    lengths, times = [len(each) for each in sequences], []

    def network() -> Any:
        base = transformers.AutoModelForCausalLM.from_pretrained(BASE, revision=REVISION, **LOADING)
        base.config.use_cache = False
        with torch.no_grad():  # so that the weights are in memory
            base(torch.zeros(1, 8, dtype=torch.long))
        return with_adapters(base, Lora())

    def tick(*_: Any, **__: Any) -> None:
        times.append(np.array([time.perf_counter(), time.process_time()]))

    def ours() -> None:
        room = room_in((model := network()).eval())
        module = Tuning(model, True, *[np.mean([each[:, 1].sum() for each in sequences])] * 2)
        config = TrainConfig(batch_size=BATCH, lr=5e-4, clip=1.0)
        fit(
            module,
            [[sequence] for sequence in sequences],
            None,
            config,
            Context(work, _seed=0),
            collate=partial(collate, room=room),
            callbacks=[LambdaCallback(on_train_start=tick, on_train_batch_end=tick)],
        )

    def trainer(collator: Any, is_sorted: bool = False) -> None:
        clock = transformers.TrainerCallback()
        clock.on_train_begin = clock.on_step_end = tick
        rows = [
            {"input_ids": ids.tolist(), "labels": np.where(is_learnt, ids, -100).tolist()}
            for ids, is_learnt in map(
                np.transpose, sorted(sequences, key=len) if is_sorted else sequences
            )
        ]
        arguments = transformers.TrainingArguments(
            str(work / "trainer"),
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=5e-4,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
            train_sampling_strategy="sequential" if is_sorted else "random",
        )
        transformers.Trainer(network(), arguments, collator, rows, callbacks=[clock]).train()

    padding = transformers.DataCollatorForSeq2Seq(tokenizer)
    ways = {
        "trainwright": ours,
        "Trainer": partial(trainer, padding),
        "Trainer, sorted by length": partial(trainer, padding, is_sorted=True),
        "Trainer, flattened": partial(trainer, transformers.DataCollatorWithFlattening()),
    }
    report(threads=torch.get_num_threads(), lengths=sorted(lengths))
    for name, train in ways.items():
        times.clear()
        train()
        rates = sum(lengths) / (times[-1] - times[0])
        report(way=name, tokens_a_second=rates[0], tokens_a_cpu_second=rates[1])


def errors(work: Path) -> None:
    for name in ("HuggingFaceTB/SmolLM2-135M-Instrcut", "distilbert/distilgpt2"):
        file, _ = write_project(work, {"hub": name})
        environment = {**environ, "TRAINWRIGHT_HOME": str(work / "home")}
        run = subprocess.run(
            [PROGRAM, "run", file], env=environment, capture_output=True, text=True
        )
        said = [line for line in run.stderr.splitlines() if "error" in line]
        report(status=run.returncode, trained=(work / "home/store/finetune").exists(), said=said)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (dates, speed, errors)}
    if len(sys.argv) not in (3, 4) or sys.argv[2] not in cases:
        sys.exit(__doc__)
    cases[sys.argv[2]](new_folder(sys.argv[1]), *map(int, sys.argv[3:]))
