"""A split's tables as the steps after `align` take them."""

from ml.engine import Context
from ml.recipes.table.data.shards import Samples, read_shard_index


def samples_of(context: Context, split: str) -> Samples:
    """With the aligned label, where `align` made one."""
    dataset, aligned = context.inputs["dataset"], context.inputs.get("align")
    index = read_shard_index(aligned, split) if aligned else []
    taken = {placed.digest for placed in index}
    rest = Samples(dataset, [p for p in read_shard_index(dataset, split) if p.digest not in taken])
    return rest + Samples(aligned, index) if aligned else rest
