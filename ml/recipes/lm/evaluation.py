"""The `evaluate` step. It starts from the text, so that models with other tokenizers compare."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ml.datasets.comparing import ratio_values
from ml.datasets.rows import refusing_bad_records
from ml.datasets.stored import note_testing, read_ids, read_index, read_rows
from ml.engine import Config, Context, InputError
from ml.engine.base.file_names import TRAINED_ON
from ml.nn.saved import load_settings
from ml.reading.values import as_text
from ml.recipes.lm.llama import Llama, generate
from ml.recipes.lm.model import load_parts
from ml.recipes.lm.sequences import stack
from ml.recipes.lm.settings import CorpusSettings
from ml.recipes.lm.training import among_best
from ml.recipes.lm.vocabulary import FRAME

_GENERATED = 100


@torch.no_grad()
def evaluate_model(config: Config, context: Context) -> dict[str, float]:
    folder = context.inputs.get("finetune_corpus") or context.inputs["corpus"]
    corpus = load_settings(folder, CorpusSettings)
    records = list(read_rows(folder, "test", without=context.excluded))
    if not records:
        return {}
    note_testing(context, folder)
    seen = read_ids(context.inputs["model"] / TRAINED_ON)
    if leaked := seen & set(read_index(folder, "test", without=context.excluded).values()):
        context.warn(f"{len(leaked):,} test texts are also among those that it was trained on")
    vocabulary, network = load_parts(context.inputs["model"])
    if bool(vocabulary.shape.codebooks) != (context.options["mode"] == "semantic"):
        raise InputError(f"it was not trained in the mode {context.options['mode']}")
    network.to(context.device)
    own = {}
    for number in context.progress(context.share(len(records)), "scoring"):
        with refusing_bad_records():
            sequence = vocabulary.sequence(records[number], corpus)
        own[number] = Counter(score_sequence(network, sequence))
        own[number]["bytes"] = len(as_text(records[number][corpus.text], corpus.text).encode())
        if vocabulary.shape.codebooks and number < _GENERATED:
            own[number].update(generated=1, exact=_is_generated(network, sequence))
    gathered = {number: counts for part in context.gather(own) for number, counts in part.items()}
    by_text = [gathered[number] for number in range(len(records))]
    context.log_samples(_score_texts(by_text))
    sums = Counter[str]()
    for counts in by_text:
        sums.update(counts)
    metrics = {"bits_per_byte": sums["nats"] / math.log(2) / sums["bytes"], "bytes": sums["bytes"]}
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
    return {name: dict(enumerate(values)) for name, values in scores.items()}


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
