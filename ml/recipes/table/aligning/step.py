"""The `align` step: boxes for the labels that have none, so that they can be trained on."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ml.engine import Config, Context
from ml.recipes.table.aligning.aligner import Aligner, Refusal
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.tables.exports.pictures import contact_sheet, overlay

_SHOWN = 6
_TILE = 640, 360
_AT_A_TIME = 32
"""Labels whose results are held in memory together."""
_MOST_UNUSED = 0.2
"""The share of the labels that may stay unaligned before the check `labels_used` fails."""


def align_labels(config: Config, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    rows = read_shard_index(dataset, "train", "val")
    boxless = [placed for placed in rows if not placed.usable_grid]
    samples = Samples(dataset, boxless)
    index: list[ShardRow] = []
    failures: list[dict[str, str | None]] = []
    aligned: list[Image.Image] = []
    refused: list[Image.Image] = []
    with ShardWriter(context.output) as shards:
        results = context.progress(_results(samples, context), "aligning", len(samples))
        for number, result in enumerate(results):
            placed = boxless[number]
            if isinstance(result, Refusal):
                failures.append(
                    {"id": samples[number].id, "split": placed.split, "reason": result.reason}
                )
                if len(refused) < _SHOWN:
                    refused.append(result.picture)
            elif context.rank == 0:
                index.append(replace(placed, row=shards.add(result), usable_grid=True))
                if len(aligned) < _SHOWN:
                    aligned.append(overlay(result.picture(), result.label()))
    if context.rank == 0:
        write_shard_index(context.output, index)
        _attach("aligned.png", aligned, [], context)
        captions = [f"{item['id']!s:.24}: {_short(item['reason'])}" for item in failures]
        _attach("unaligned.png", refused, captions, context)
        _report(failures, sum(not placed.is_synthetic for placed in rows), context)
    return {"aligned": len(boxless) - len(failures), "unaligned": len(failures)}


def has_nothing_to_align(config: Config, inputs: Mapping[str, Path]) -> bool:
    return all(row.usable_grid for row in read_shard_index(inputs["dataset"], "train", "val"))


def _results(samples: Samples, context: Context) -> Iterator[Sample | Refusal]:
    """Each rank aligns its share of the samples, and every rank yields all results in order."""
    if not len(samples):
        return
    aligner = Aligner(context.inputs.get("start"), context.device)
    for first in range(0, len(samples), _AT_A_TIME):
        count = min(_AT_A_TIME, len(samples) - first)
        own = {n: aligner.align(samples[first + n]) for n in context.share(count)}
        results = {n: result for part in context.gather(own) for n, result in part.items()}
        yield from (results[number] for number in range(count))


def _short(reason: str | None) -> str:
    return str(reason).rpartition("does not fit the image: ")[2][:72]


def _attach(name: str, pictures: list[Image.Image], captions: list[str], context: Context) -> None:
    if pictures:
        contact_sheet(pictures, captions, tile=_TILE).save(context.output / name)
        context.attach(context.output / name)


def _report(failures: list[dict[str, str | None]], labels: int, context: Context) -> None:
    verdict = f"{len(failures):,} of {labels:,} labels could not be aligned"
    if failures:
        file = context.output / "unaligned.json"
        file.write_text(json.dumps(failures, indent=1, ensure_ascii=False), "utf-8")
        context.attach(file)
        verdict += (
            f", and serve only where no box is needed. unaligned.png shows why, and {file.name} "
            "lists them all"
        )
        examples = "".join(f"\n  {item['id']}: {item['reason']}" for item in failures[:5])
        context.warn(f"{verdict}:{examples}")
    context.check("labels_used", len(failures) <= _MOST_UNUSED * labels, verdict)
