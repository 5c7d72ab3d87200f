"""The `grid` architecture: a split-and-merge model, and a reader for each cell's text."""

from ml.engine import Step
from ml.engine.base.file_names import TOKENIZER
from ml.recipes.table.architecture import Architecture
from ml.recipes.table.grid import presets, settings

ARCHITECTURE = Architecture(
    name="grid",
    beit=Step("beit", f"{__name__}.pretraining:train_beit", settings.BeitSettings),
    fine_tunings=[
        Step(
            "structure",
            f"{__name__}.structure:train_structure",
            settings.StructureSettings,
            inputs=["dataset", "align", "beit", "start"],
            description="The model that splits an image into a grid and merges slots into cells.",
            version=2,
            trains=True,
            _is_idle="ml.recipes.table.start:is_untrained",
        ),
        Step(
            "cell",
            f"{__name__}.cell:train_cell",
            settings.CellSettings,
            inputs=["dataset", "align", "vocab", "pdf_text", "start"],
            description="The model that reads the text of a cell.",
            version=2,
            trains=True,
            _is_idle="ml.recipes.table.start:is_untrained",
        ),
    ],
    presets={
        "smoke": lambda _: presets.SMOKE,
        "demo": lambda _: presets.DEMO,
        "cpu": lambda options: presets.cpu(options.get("init_from")),
        "gpu": lambda options: presets.gpu(options.get("init_from")),
    },
    recogniser="ml.recipes.table.saved.parts:load_grid",
    crops="ml.recipes.table.pretraining.crops:Crops",
    vocabulary=f"{__name__}.cell:write_vocabulary",
    vocabulary_files=[TOKENIZER],
    graphs=["split", "merge", "read"],
    calibrate="ml.recipes.table.steps.calibration:calibrate",
)
