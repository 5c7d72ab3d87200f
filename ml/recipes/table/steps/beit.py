"""The `beit` step. Its output says all that another project needs in order to start from it."""

from pkgutil import resolve_name

from ml.datasets.stored import write_ids
from ml.engine import Config, Context
from ml.engine.base.file_names import PRETRAINED_ON
from ml.recipes.table.data.corpus import pretrained_ids
from ml.recipes.table.start import write_architecture
from ml.recipes.table.steps.architectures import ARCHITECTURES


def train_beit(config: Config, context: Context) -> dict[str, float]:
    architecture = ARCHITECTURES[context.options["architecture"]]
    metrics = resolve_name(str(architecture.beit.run))(config, context)
    if context.rank == 0:
        write_ids(context.output / PRETRAINED_ON, pretrained_ids(context))
        write_architecture(context.output, architecture.name)
    return metrics
