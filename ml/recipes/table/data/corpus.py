"""The `corpus` step, and `left_out`, which keeps the tables that were held out later out of it.

The corpus has no settings and reads no later labels, so it never needs its pinned files again.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.datasets.intake import attach_copies
from ml.datasets.splits import Splits, describe_copies
from ml.datasets.stored import read_ids, write_ids
from ml.engine import Config, Context, InputError
from ml.recipes.table.data.copies import HeldOut
from ml.recipes.table.data.intake import TableIntake, take_in
from ml.recipes.table.data.shards import (
    Samples,
    ShardRow,
    ShardWriter,
    read_shard_index,
    write_shard_index,
)

TABLES, IMAGES = "tables", "images"
_LEFT_OUT = "digests.txt"
_TEST_COPIES = "test_copies.txt"
_VAL_SHARE, _MOST_VAL = 0.03, 256


def build_corpus(config: Config, context: Context) -> dict[str, float]:
    entries = context.sources.get("images", [])
    own = [entry for entry in entries if entry.source == "images" and entry.settings.path]
    labelled = [entry for entry in entries if entry.source == "tables"]
    if own and any(entry.settings.path for entry in labelled):
        # Beside real tables, synthetic ones are never test images, so they need not be drawn.
        labelled = [entry for entry in labelled if entry.settings.path]
    with TemporaryDirectory(dir=context.output) as temporary:
        shards = Path(temporary)
        intake = take_in(labelled, shards / TABLES, context, context.inputs.get("document_set"))
        splits = intake.split(fill=True)
        chosen = {
            placed.digest: (shards / TABLES, placed)
            for placed in splits.index
            if placed.split == "train" and (placed.is_tagged or not own)
        }
        offered = len(chosen) if own else len(intake.accepted)
        if own:
            tables, intake = intake, take_in(own, shards / IMAGES, context)
            intake.report(context)
            index, copies = sift_images(intake, tables, splits, shards, context)
            attach_copies(copies, context)
            chosen |= {placed.digest: (shards / IMAGES, placed) for placed in index}
            offered += len(intake.accepted)
        if not chosen:
            problem = "no image is left for pretraining"
            rejects = intake.examples()
            raise InputError(f"{problem}:{rejects}" if rejects else problem)
        _copy(list(chosen.values()), context)
    return {"rows": len(chosen), "left_out": offered - len(chosen)}


def sift_images(
    images: TableIntake,
    tables: TableIntake,
    splits: Splits[ShardRow],
    shards: Path,
    context: Context,
) -> tuple[list[ShardRow], list[tuple[str, str]]]:
    """The unlabelled images that may be pretrained on, and the names of those that are copies.

    `shards` has a folder `TABLES` and a folder `IMAGES`.
    """
    held_out = [placed for placed in splits.index if placed.split != "train"]
    barred = {name for placed in held_out for name in placed.ids}
    index = [s.placed for s in images.accepted if barred.isdisjoint(s.placed.ids)]
    names = images.exact_copies(tables, splits)
    copies = {}
    if index and held_out:
        search = HeldOut(shards / TABLES, held_out, context, tables.looks_at)
        copies = dict(search.copies_among(shards / IMAGES, index, images.looks_at))
    names += [(images.accepted[c.row].id, tables.accepted[o.row].id) for c, o in copies.items()]
    if names:
        context.warn(describe_copies(names, "images for pretraining"))
    return [placed for placed in index if placed not in copies], names


def _copy(chosen: list[tuple[Path, ShardRow]], context: Context) -> None:
    """The tables of one document share a split."""
    documents = sorted({placed.group or placed.digest for _, placed in chosen})
    count = max(1, min(_MOST_VAL, int(_VAL_SHARE * len(documents))))
    # From the end of the hashes, as the lowest are the likeliest to be test images later.
    val = set(documents[-count:])
    index = []
    with ShardWriter(context.output) as shards:
        for folder, placed in chosen:
            row = shards.add(replace(Samples(folder, [placed])[0], table=None))
            is_val = (placed.group or placed.digest) in val
            own = ShardRow(row, placed.digest, "val", group=placed.group, aliases=placed.aliases)
            if is_val:
                index.append(own)
            if not is_val or len(documents) == 1:
                index.append(replace(own, split="train"))
    write_shard_index(context.output, index)


def list_left_out(config: Config, context: Context) -> dict[str, float]:
    """While the list stays the same, so does the pretraining."""
    digests = set()
    if "dataset" in context.inputs:
        held_out = read_shard_index(context.inputs["dataset"], "val", "test")
        images = read_shard_index(context.inputs["corpus"], "train", "val")
        barred = {name for placed in held_out for name in placed.ids}
        digests = {placed.digest for placed in images if not barred.isdisjoint(placed.ids)}
        copies = later_copies(images, held_out, context)
        digests |= {copy.digest for copy, _ in copies}
        if tested := {f"{of.digest}:{copy.digest}" for copy, of in copies if of.split == "test"}:
            write_ids(context.output / _TEST_COPIES, tested)
        if len(digests) == len({placed.digest for placed in images}):
            raise InputError("no image is left for pretraining: all show held-out tables")
    write_ids(context.output / _LEFT_OUT, digests)
    return {"rows": len(digests)}


def with_left_out_copies(tests: list[ShardRow], context: Context) -> list[ShardRow]:
    """Each also goes by the digests of its copies, which an earlier model was pretrained on."""
    folder = context.inputs.get("left_out")
    pairs = [line.split(":") for line in sorted(read_ids(folder / _TEST_COPIES))] if folder else []
    return [
        replace(own, aliases=(*own.aliases, *(copy for of, copy in pairs if of == own.digest)))
        for own in tests
    ]


def later_copies(
    images: list[ShardRow], held_out: list[ShardRow], context: Context
) -> list[tuple[ShardRow, ShardRow]]:
    """Pairs of an image of the corpus and its original. The data set has compared its own."""
    dataset = context.inputs["dataset"]
    known = {name for p in read_shard_index(dataset, "train", "val", "test") for name in p.ids}
    if not (others := [placed for placed in images if placed.digest not in known]):
        return []
    return list(HeldOut(dataset, held_out, context).copies_among(context.inputs["corpus"], others))


def pretrained_rows(context: Context, *splits: str) -> list[ShardRow]:
    """For a later step. A split that has lost all its images takes those of the other."""
    folder = context.inputs.get("left_out")
    left_out = read_ids(folder / _LEFT_OUT) if folder else set()
    index = read_shard_index(context.inputs["corpus"], "train", "val")
    index = [placed for placed in index if placed.digest not in left_out]
    return [placed for placed in index if placed.split in splits] or index


def pretrained_ids(context: Context) -> set[str]:
    """Its images and their documents."""
    rows = pretrained_rows(context, "train", "val")
    return {name for placed in rows for name in (placed.digest, placed.group) if name}
