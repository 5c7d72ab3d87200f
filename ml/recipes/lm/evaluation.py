"""The `evaluate` step. It starts from the text, so that models with other tokenizers compare."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ml.datasets.comparing import ratio_values
from ml.datasets.rows import refusing_bad_records
from ml.datasets.stored import note_testing, read_ids, read_index, read_rows
from ml.engine import Config, Context, InputError
from ml.engine.base.file_names import TRAINED_ON
from ml.nn.saved import load_settings
from ml.reading.records import Record
from ml.recipes.lm.chats import MESSAGES, learnt_bytes
from ml.recipes.lm.llama import Llama, generate
from ml.recipes.lm.model import load_parts
from ml.recipes.lm.sequences import stack
from ml.recipes.lm.settings import CorpusSettings, has_base
from ml.recipes.lm.training import among_best
from ml.recipes.lm.vocabulary import FRAME

_GENERATED = 100
_COUNTS = "counts.json"


def score_base(config: Config, context: Context) -> dict[str, float]:
    """The `baseline` step, which spares each evaluation a pass of the base."""
    folder = context.inputs["finetune_corpus"]
    by_text = _count(context.inputs["pretrained"], folder, _open_counts, context)
    if context.rank == 0:
        by_row = dict(zip(sorted(read_index(folder, "test")), by_text, strict=True))
        (context.output / _COUNTS).write_text(json.dumps(by_row), "utf-8")
    return _totals(by_text)


def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    model = context.inputs["model"]
    folder = context.inputs.get("finetune_corpus") or context.inputs["corpus"]
    tested = read_index(folder, "test", without=context.excluded)
    if not tested:
        return {}
    note_testing(context, folder)
    if leaked := read_ids(model / TRAINED_ON) & set(tested.values()):
        context.warn(f"{len(leaked):,} test texts are also among those that it was trained on")
    by_text = _count(model, folder, _open_counts if has_base(model) else _own_counts, context)
    metrics, scores = _totals(by_text), _score_texts(by_text)
    if baseline := context.inputs.get("baseline"):
        by_row = json.loads((baseline / _COUNTS).read_bytes())
        of_base = [Counter(by_row[str(row)]) for row in sorted(tested)]
        scores |= {f"base/{name}": own for name, own in _score_texts(of_base).items()}
        metrics |= {f"base/{name}": own for name, own in _totals(of_base).items() if name in scores}
    context.log_samples(scores)
    return metrics


def _count(
    model: Path, folder: Path, counter: Callable[..., list[Counter[str]]], context: Context
) -> list[Counter[str]]:
    """For each test record, of all ranks."""
    corpus = load_settings(folder, CorpusSettings)
    records = list(read_rows(folder, "test", without=context.excluded))
    share = context.share(len(records))
    own = ((number, records[number]) for number in context.progress(share, "scoring"))
    with refusing_bad_records():
        counted = dict(zip(share, counter(model, own, corpus, context), strict=True))
    gathered = {n: counts for part in context.gather(counted) for n, counts in part.items()}
    for number, record in enumerate(records):
        gathered[number]["bytes"] = learnt_bytes(record, corpus.text)
    return [gathered[number] for number in range(len(records))]


def _open_counts(
    model: Path, records: Iterable[tuple[int, Record]], corpus: CorpusSettings, context: Context
) -> list[Counter[str]]:
    from ml.recipes.lm.open_model.scoring import count_records

    if context.options.get("mode") == "semantic":
        raise InputError("it was not trained in the mode semantic")
    return count_records(model, (record for _, record in records), corpus.text, context.device)


@torch.no_grad()
def _own_counts(
    model: Path, records: Iterable[tuple[int, Record]], corpus: CorpusSettings, context: Context
) -> list[Counter[str]]:
    vocabulary, network = load_parts(model)
    if bool(vocabulary.shape.codebooks) != (context.options["mode"] == "semantic"):
        raise InputError(f"it was not trained in the mode {context.options['mode']}")
    network.to(context.device)
    counts = []
    for number, record in records:
        if MESSAGES in record:
            raise InputError(f"it has no base, and so cannot read `{MESSAGES}`")
        sequence = vocabulary.sequence(record, corpus)
        counts.append(Counter(score_sequence(network, sequence)))
        if vocabulary.shape.codebooks and number < _GENERATED:
            counts[-1].update(generated=1, exact=_is_generated(network, sequence))
    return counts


def _totals(by_text: list[Counter[str]]) -> dict[str, float]:
    sums = Counter[str]()
    for counts in by_text:
        sums.update(counts)
    metrics = {"bits_per_byte": sums["nats"] / math.log(2) / sums["bytes"], "bytes": sums["bytes"]}
    if sums["chats"]:
        metrics["exact_answers"] = sums["exact_answers"] / sums["chats"]
    if sums["codes"]:
        metrics["code_accuracy"] = sums["top1"] / sums["codes"]
        metrics["code_top5"] = sums["top5"] / sums["codes"]
        metrics["exact_generations"] = sums["exact"] / sums["generated"]
    return metrics


def _score_texts(by_text: list[Counter[str]]) -> dict[str, dict[int, float]]:
    def column(name: str) -> np.ndarray:
        return np.array([counts[name] for counts in by_text], float)

    scores = {"bits_per_byte": ratio_values(column("nats") / math.log(2), column("bytes"))}
    if column("codes").any():
        scores["code_top5"] = ratio_values(column("top5"), column("codes"))
        scores["exact_generations"] = column("exact")[:_GENERATED]
    by_number = {name: dict(enumerate(values)) for name, values in scores.items()}
    if answers := {n: own["exact_answers"] for n, own in enumerate(by_text) if own["chats"]}:
        by_number["exact_answers"] = answers
    return by_number


def score_sequence(network: Llama, sequence: np.ndarray) -> Mapping[str, float]:
    """Windows overlap by half. Each place counts once, and has at least that half before it."""
    reach = network.settings.context
    sums = Counter[str]()
    done = 0
    while done < len(sequence) - 1:
        start = max(0, done - reach // 2)
        window = stack([sequence[start : start + reach + 1]]).to(network.tokens.weight.device)
        guesses = network.guess(window)
        old = done - start
        values = {"nats": guesses.token_losses[0, old:].sum().item()}
        if len(guesses.codes):
            new = slice(int(guesses.is_frame[0, :old].sum()), None)
            logits, codes = guesses.code_logits[new].flatten(0, 1), guesses.codes[new].flatten()
            values["nats"] += cross_entropy(logits, codes, reduction="sum").item()
            values |= {f"top{n}": among_best(guesses, n)[new].sum().item() for n in (1, 5)}
            values["codes"] = len(codes)
        sums.update(values)
        done = start + window.shape[1] - 1
    return sums


def _is_generated(network: Llama, sequence: np.ndarray) -> int:
    whole = torch.from_numpy(sequence)
    first = int((sequence[:, 0] == FRAME).argmax())
    prompt = whole[:first].to(network.tokens.weight.device)
    new, _ = generate(network, prompt, len(whole) - first, 0, torch.Generator())
    return int(torch.equal(new.cpu(), whole[first:-1]))
