"""The `corpus` step. It has no settings, so it never needs its pinned files a second time."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.datasets.splits import assign_splits
from ml.engine import Config, Context, InputError
from ml.recipes.table.data.intake import take_in
from ml.recipes.table.data.shards import Samples, ShardRow, ShardWriter, write_shard_index

_VAL_SHARE, _MOST_VAL = 0.03, 256


def build_corpus(config: Config, context: Context) -> dict[str, float]:
    own = [e for e in context.sources["images"] if e.source == "images" and e.settings.path]
    labelled = [entry for entry in context.sources["images"] if entry.source == "tables"]
    if own and any(entry.settings.path for entry in labelled):
        # Beside real tables, synthetic ones are never test images, so they need not be drawn.
        labelled = [entry for entry in labelled if entry.settings.path]
    with TemporaryDirectory(dir=context.output) as temporary:
        folder = Path(temporary)
        tables = take_in(labelled, folder, context)
        index = assign_splits(tables.accepted).index
        held_out = {placed.digest for placed in index if placed.split != "train"}
        if own:
            images = take_in(own, folder, context)
            images.report(context)
            index = [submission.placed for submission in images.accepted]
        chosen = {placed.digest: placed for placed in index if placed.digest not in held_out}
        if not chosen:
            rejects = (images if own else tables).examples()
            raise InputError(f"no image is left for pretraining{rejects and ':'}{rejects}")
        _copy(Samples(folder, chosen.values()), list(chosen), context)
    return {"rows": len(chosen), "left_out": len(index) - len(chosen)}


def _copy(samples: Samples, digests: list[str], context: Context) -> None:
    # From the end of the hashes, as the lowest are the likeliest to be test images later.
    count = max(1, min(_MOST_VAL, int(_VAL_SHARE * len(digests))))
    val = set(sorted(digests)[-count:])
    index = []
    with ShardWriter(context.output) as shards:
        for number, digest in enumerate(digests):
            row = shards.add(replace(samples[number], table=None))
            if digest in val:
                index.append(ShardRow(row, digest, "val"))
            if digest not in val or len(digests) == 1:
                index.append(ShardRow(row, digest, "train"))
    write_shard_index(context.output, index)
