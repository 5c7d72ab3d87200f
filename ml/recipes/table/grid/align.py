"""The `align` step: boxes for the labels that have none, so that they can be trained on."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ml.engine import Context, fit
from ml.recipes.table import synthetic
from ml.recipes.table.core.pictures import contact_sheet, overlay
from ml.recipes.table.core.table import Table
from ml.recipes.table.data.intake import examine
from ml.recipes.table.data.shards import (
    Sample,
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)
from ml.recipes.table.formats.folder import Labelled
from ml.recipes.table.grid.alignment import Unaligned, align
from ml.recipes.table.grid.settings import AlignSettings
from ml.recipes.table.grid.split_merge import LINE_STRIDE, SplitMerge, as_input
from ml.recipes.table.grid.structure import Splitting
from ml.recipes.table.grid.structure_examples import GridExamples
from ml.recipes.table.imaging.images import TEXT_HEIGHT, as_ink, without_margin

_SHOWN = 4
_FIRST_SPARE = 10**9
"""Far from the numbers of a project's synthetic tables, some of which may be test tables."""


def align_labels(config: AlignSettings, context: Context) -> dict[str, float]:
    dataset = context.inputs["dataset"]
    boxless = [p for p in read_shard_index(dataset, "train", "val") if not p.usable_grid]
    if not boxless:
        if context.rank == 0:
            write_shard_index(context.output, [])
        return {"aligned": 0, "unaligned": 0}

    module = Splitting(config)
    examples = GridExamples(_boxed_tables(config, context))
    metrics = fit(module, examples, None, config.train, context, collate=list)
    aligner = module.model.to(context.device).eval()
    samples = Samples(dataset, boxless)
    own: list[tuple[int, str | None, str]] = []
    for number in context.progress(context.share(len(samples)), "aligning"):
        try:
            own.append((number, align_sample(aligner, samples[number]).to_json(), ""))
        except Unaligned as error:
            own.append((number, None, str(error)))
    results = sorted(result for part in context.gather(own) for result in part)
    if context.rank == 0:
        _save(results, samples, boxless, context)
    aligned = sum(table is not None for _, table, _ in results)
    return {**metrics, "aligned": aligned, "unaligned": len(results) - aligned}


@torch.no_grad()
def align_sample(aligner: SplitMerge, sample: Sample) -> Table:
    grey = sample.picture().convert("L")
    scale = TEXT_HEIGHT / sample.text_height
    inner, (left, top) = without_margin(grey)
    ink = as_ink(inner, scale, scale)
    [split] = aligner.split([as_input(ink).to(next(aligner.parameters()).device)])
    down, across = (
        logits[: -(-length // LINE_STRIDE)].float().sigmoid().cpu().numpy()
        for logits, length in zip((split.row_lines, split.column_lines), ink.shape, strict=True)
    )
    margins = [[top, grey.height - top - inner.height], [left, grey.width - left - inner.width]]
    above, beside = (np.array(margins) * scale / LINE_STRIDE).round().astype(int)
    heats = np.pad(down, above), np.pad(across, beside)
    return align(grey, sample.text_height, sample.label(), heats)


def _boxed_tables(config: AlignSettings, context: Context) -> Samples:
    dataset = context.inputs["dataset"]
    boxed = Samples(dataset, [p for p in read_shard_index(dataset, "train") if p.usable_grid])

    def draw(folder: Path) -> None:
        index = []
        numbers = range(_FIRST_SPARE + len(boxed), _FIRST_SPARE + config.min_boxed)
        with ShardWriter(folder) as shards:
            for number in context.progress(numbers, "drawing tables for the aligner"):
                sample, _, digest, has_boxes = examine(Labelled("", *synthetic.generate(number)))
                if has_boxes:
                    index.append(ShardRow(shards.add(sample), digest, "train"))
        write_shard_index(folder, index)

    spare = context.scratch("synthetic", draw)
    return boxed + Samples(spare, read_shard_index(spare, "train"))


def _save(
    results: list[tuple[int, str | None, str]],
    samples: Samples,
    boxless: list[ShardRow],
    context: Context,
) -> None:
    index, failures = [], []
    pictures: list[Image.Image] = []
    with ShardWriter(context.output) as shards:
        for number, table, reason in results:
            sample = replace(samples[number], table=table)
            if table is None:
                failures.append({"id": sample.id, "split": boxless[number].split, "reason": reason})
                continue
            index.append(replace(boxless[number], row=shards.add(sample), usable_grid=True))
            if len(pictures) < _SHOWN:
                pictures.append(overlay(sample.picture(), sample.label()))
    write_shard_index(context.output, index)
    if pictures:
        contact_sheet(pictures).save(context.output / "aligned.png")
        context.attach(context.output / "aligned.png")
    if failures:
        file = context.output / "unaligned.json"
        file.write_text(json.dumps(failures, indent=1, ensure_ascii=False), "utf-8")
        context.attach(file)
        examples = "".join(f"\n  {item['id']}: {item['reason']}" for item in failures[:5])
        context.warn(
            f"{len(failures):,} of {len(results):,} labels could not be aligned, and serve only "
            f"where no box is needed. {file.name} lists them all:{examples}"
        )
