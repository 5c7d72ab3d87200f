"""The `unitable` architecture, after Peng et al. (2024): three encoder-decoders and their steps."""

from functools import partial

from ml.engine import Step
from ml.engine.base.file_names import TOKENIZER
from ml.recipes.table.architecture import Architecture, PublishedWeights
from ml.recipes.table.unitable import presets, settings
from ml.recipes.table.unitable.published_files import find_published


def _fine_tuning(part: str, writes: str, *more_inputs: str) -> Step:
    return Step(
        part,
        f"{__name__}.finetuning:train_{part}",
        settings.PARTS[part],
        inputs=["dataset", "vocab", "beit", "start", *more_inputs],
        description=f"The encoder-decoder that writes {writes}.",
        trains=True,
        _is_idle="ml.recipes.table.start:is_untrained",
    )


ARCHITECTURE = Architecture(
    name="unitable",
    beit=Step("beit", f"{__name__}.pretraining:train_beit", settings.BeitSettings),
    fine_tunings=[
        _fine_tuning("structure", "a table's HTML tags"),
        _fine_tuning("bbox", "the boxes of its text", "align"),
        _fine_tuning("cell", "a cell's text", "align"),
    ],
    presets={
        "smoke": lambda _: presets.smoke(),
        "demo": lambda _: presets.small(1),
        "cpu": lambda _: presets.small(2),
        "base": partial(presets.published, "base"),
        "large": partial(presets.published, "large"),
    },
    recogniser=f"{__name__}.model:UniTableRecogniser",
    crops=f"{__name__}.pretraining:WholeImages",
    vocabulary=f"{__name__}.sequences:write_vocabularies",
    vocabulary_files=[TOKENIZER, settings.TOKENS],
    published=PublishedWeights(
        names="unitable_*.pt, ssp_*.pt or vqvae_*.pt",
        find=find_published,
        convert=f"{__name__}.published:import_published",
    ),
)
