"""The steps `corpus` and `finetune_corpus`, `trainwright check`, and the built-in texts."""

import random
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ml.datasets.intake import dataset_metrics, findings, refuse_export
from ml.datasets.rows import RowIntake, RowRules
from ml.engine import Context
from ml.nn.saved import save_settings
from ml.reading.parsing import BadRecord
from ml.reading.records import Record
from ml.reading.values import as_list, as_text
from ml.recipes.lm.chats import ASSISTANT, MESSAGES, TOOLS, parted, tidied
from ml.recipes.lm.settings import BASE, CorpusSettings

if TYPE_CHECKING:
    from ml.recipes.lm.open_model.tokens import Tokens

_WHO = ("the baker", "a sailor", "my aunt", "the old fox", "a small robot", "the queen", "our cat")
_DOES = ("finds", "paints", "sells", "hides", "carries", "mends", "loses", "buys")
_WHAT = ("a red kite", "the lamp", "two boats", "some bread", "a tin drum", "the map", "a ladder")
_WHERE = ("at dawn", "in town", "by the sea", "on a hill", "at home", "in the rain")


def build_corpus(config: CorpusSettings, context: Context) -> dict[str, float]:
    [(source, entries)] = context.sources.items()
    if base := context.inputs.get("pretrained"):
        from ml.recipes.lm.open_model.tokens import Tokens

        intake = _intake_for_base(config, Tokens.read(base))
    else:
        intake = _intake(config, source, context)
    splits = intake.store(entries, config.max_rejected, context)
    save_settings(config, context)
    return dataset_metrics(splits, intake)


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    if BASE in context.sources:
        from ml.recipes.lm.open_model.network import source_tokens

        config, entries = configs["finetune_corpus"], context.sources["finetune_texts"]
        intake = _intake_for_base(config, source_tokens(context))
        return findings(intake.check(entries, config.max_rejected, context), intake)
    results = []
    for source, entries in context.sources.items():
        config = configs[source.replace("texts", "corpus")]
        intake = _intake(config, source, context)
        results.append(findings(intake.check(entries, config.max_rejected, context), intake))
    first, *later = results
    for result in later:
        first["accepted"] += result["accepted"]
        first["rejected"] += result["rejected"]
        first["statistics"] |= {f"finetune_{k}": v for k, v in result["statistics"].items()}
    return first


def read_codes(record: Mapping[str, Any], config: CorpusSettings) -> np.ndarray:
    """(frames, codebooks)."""
    name = config.codes
    size = config.codebook_size
    lists = [as_list(codes, name) for codes in as_list(record[name], name)]
    if len(set(map(len, lists))) != 1 or not lists[0]:
        raise BadRecord(f"'{name}' should hold one list for each codebook, all of one length")
    for code in (code for codes in lists for code in codes):
        if type(code) is not int or not 0 <= code < size:
            raise BadRecord(
                f"'{name}' has {code!r:.20}; a code is a whole number below codebook_size, {size}"
            )
    return np.array(lists).T


def sentence(rng: random.Random) -> str:
    return " ".join(map(rng.choice, (_WHO, _DOES, _WHAT, _WHERE)))


def made_up_codes(text: str, size: int) -> list[list[int]]:
    """Two codebooks, with a frame for each word: of its letters, and of its length."""
    words = text.split()
    return [[sum(word.encode()) % size for word in words], [len(word) % size for word in words]]


def _intake(config: CorpusSettings, source: str, context: Context) -> RowIntake:
    is_semantic = context.options["mode"] == "semantic"
    codebooks = 0  # as many as the first record has

    def examine(record: Record) -> tuple[str, Any]:
        nonlocal codebooks
        if not (text := as_text(record[config.text], config.text)):
            raise BadRecord(f"its '{config.text}' is empty")
        if not is_semantic:
            return text, None
        codes = read_codes(record, config)
        codebooks = codebooks or codes.shape[1]
        if codes.shape[1] != codebooks:
            raise BadRecord(
                f"it has {codes.shape[1]} lists of codes, and the first had {codebooks}"
            )
        return text, codes.tolist()

    def cut(record: Record) -> Iterator[Record]:
        if is_semantic:
            yield {name: record[name] for name in (config.text, config.codes)}
            return
        parts = _passages(as_text(record[config.text], config.text), config.passage)
        yield from ({config.text: part} for part in parts)

    def synthetic(number: int) -> Record:
        rng = random.Random(f"{source} {number}")
        if is_semantic:
            text = f"{sentence(rng)} and {sentence(rng)}"
            return {config.text: text, config.codes: made_up_codes(text, config.codebook_size)}
        return {config.text: " ".join(f"{sentence(rng).capitalize()}." for _ in range(4))}

    columns = [config.text, config.codes] if is_semantic else [config.text]
    # One text may be spoken in several ways, and each of those is a sample.
    return RowIntake(RowRules(columns, examine, synthetic, cut), merge=not is_semantic)


def _intake_for_base(config: CorpusSettings, tokens: "Tokens") -> RowIntake:
    """A conversation's label is its last answer, so a corrected one replaces the old."""

    def cut(record: Record) -> Iterator[Record]:
        record = tidied(record, config.text)
        if MESSAGES in record:
            yield record
        else:
            yield from ({config.text: p} for p in _passages(record[config.text], config.passage))

    def examine(record: Record) -> tuple[Any, Any]:
        if MESSAGES not in record:
            return record[config.text], None
        asked, answered = parted(record[MESSAGES])
        tokens.sequences(record)  # for the template's complaints, while the line is known
        # With other tools at hand, the same question has another answer.
        given = [*record.get(TOOLS, ()), *(sorted(turn.items()) for turn in asked)]
        return given, sorted(answered[0].items())

    def synthetic(number: int) -> Record:
        rng = random.Random(f"chat {number}")
        who, *rest = map(rng.choice, (_WHO, _DOES, _WHAT, _WHERE))
        turns = {"user": f"{who} {' '.join(rest)}. Who?", ASSISTANT: who}
        return {MESSAGES: [{"role": role, "content": said} for role, said in turns.items()]}

    return RowIntake(RowRules((), examine, synthetic, cut))


def _passages(text: str, most: int) -> Iterator[str]:
    """More text at its end changes only the last. White space alone makes no passage."""
    start = 0
    while len(text) - start > most:
        window = text[start : start + most]
        marks = (mark for mark in ("\n\n", "\n", " ") if mark in window[most // 2 :])
        length = next((window.rindex(mark) + len(mark) for mark in marks), most)
        if window[:length].strip():
            yield window[:length]
        start += length
    if text[start:].strip() or not start:
        yield text[start:]
