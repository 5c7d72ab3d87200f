"""The table recipe. Steps are named by strings, so that planning imports none of them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ml import tables
from ml.datasets.settings import CHECKS, DatasetSettings
from ml.engine import Recipe, Step
from ml.nn.runtimes import IN_PROCESS, ON_A_GPU, TWO_CORES
from ml.recipes.table.detection.settings import DETECTOR, DetectorSettings, detector_preset
from ml.recipes.table.formats.sources import DocumentSource, ImageSource, PageSource, TableSource
from ml.recipes.table.layout.settings import LAYOUT, LayoutSettings
from ml.recipes.table.pretraining.settings import VqvaeSettings
from ml.recipes.table.steps.architectures import ARCHITECTURES, inspect_start
from ml.recipes.table.steps.settings import Options, VocabSettings

_HERE = "ml.recipes.table"
_SCORES = ("teds", "s_teds", "exact_structure", "exact_cells", "exact_numbers", "ap50")
_RUNTIMES = {
    "smoke": IN_PROCESS,
    "demo": TWO_CORES,
    "cpu": TWO_CORES,
    "gpu": ON_A_GPU,
    "base": ON_A_GPU,
    "large": ON_A_GPU,
}
_EXAMPLE = """\
preset: demo  # smoke takes seconds, and demo minutes; for your own tables, use cpu or gpu
# sources:
#   tables:
#     - {path: ../data/tables}  # images, each with an HTML, XLSX or CSV file beside it
#     - {synthetic: 2000}
#   documents: {path: ../data/documents}  # tagged PDFs, DOCX, PPTX, XLSX or HTML: no labels needed
#   images: {path: ../data/scans}  # images or PDFs without labels, for pretraining
#   pages: {path: ../data/pages}  # whole pages with COCO boxes, to find tables on
# options: {init_from: ready}  # with cpu: start from the model that comes with Trainwright
# steps:
#   structure: {train: {max_steps: 4000, lr: 3.0e-3}}
"""


def _steps(options: Options) -> list[Step]:
    supplied = _supplied(options)
    pretrains = options.pretrain and supplied in (None, "vqvae")
    has_layout = supplied == "model" and Path(str(options.init_from), LAYOUT).is_dir()
    architecture = ARCHITECTURES[options.architecture]
    parts = [step.name for step in architecture.fine_tunings]
    # `review` saves whole pages among the tables. They are enough to fine-tune a model with.
    reviewed = ["tables.path"] if supplied == "model" else []
    return [
        Step(
            "start",
            f"{_HERE}.steps.start:take_start",
            description="A copy of the weights that `options.init_from` names.",
            options=["init_from", "init_heads"],
            when=lambda _: supplied is not None,
        ),
        Step(
            "document_set",
            f"{_HERE}.data.document_set:build_document_set",
            inputs=["documents"],
            description="The pages and tables of the documents, labelled by their own tags.",
        ),
        Step(
            "dataset",
            f"{_HERE}.data.dataset:build_dataset",
            DatasetSettings,
            inputs=["tables", "document_set"],
            description="Validated tables in Parquet shards, split into train, val and test.",
            version=3,
            checks=CHECKS,
            _on_all_nodes=True,
        ),
        Step(
            "vocab",
            f"{_HERE}.steps.model:build_vocab",
            VocabSettings,
            inputs=["dataset", "start"],
            description="Lossless vocabularies, built from the training split.",
            options=["architecture"],
        ),
        Step(
            "corpus",
            f"{_HERE}.data.corpus:build_corpus",
            inputs=["images", "document_set"],
            description="A copy of the images for pretraining, without the test images.",
            version=3,
            by_content=True,
            when=lambda _: pretrains,
            _on_all_nodes=True,
        ),
        Step(
            "left_out",
            f"{_HERE}.data.corpus:list_left_out",
            inputs=["corpus", "dataset"],
            description="The corpus's images that show a table which was held out after them.",
            by_content=True,
            when=lambda _: pretrains,
            _needs_any=["images", "documents"],
        ),
        Step(
            "vqvae",
            f"{_HERE}.steps.vqvae:train_vqvae",
            VqvaeSettings,
            inputs=["corpus", "left_out"],
            description="A discrete VAE that gives each patch of an image a code.",
            trains=True,
            options=["architecture"],
            when=lambda _: pretrains and supplied is None,
        ),
        Step(
            "beit",
            f"{_HERE}.steps.beit:train_beit",
            architecture.beit.config,
            inputs=["corpus", "left_out", "vqvae", "start"],
            description="The image encoder, pretrained to predict the codes of masked patches.",
            version=architecture.beit.version + 1,
            trains=True,
            options=["architecture"],
            when=lambda _: pretrains,
        ),
        Step(
            "align",
            f"{_HERE}.aligning.step:align_labels",
            inputs=["dataset", "start"],
            description="Boxes for the labels that have none, found by aligning them to the image.",
            version=4,
            distributed=True,
            checks=["labels_used"],
            _is_idle=f"{_HERE}.aligning.step:has_nothing_to_align",
        ),
        Step(
            "pdf_text",
            f"{_HERE}.data.pdf_text:collect_pdf_text",
            inputs=["images"],
            description="Pages of unlabelled PDFs with their own text, to teach the reader.",
            version=2,
            by_content=True,
            when=lambda _: options.architecture == "grid",
            _reads_only=".pdf",
        ),
        *architecture.fine_tunings,
        Step(
            "page_set",
            f"{_HERE}.data.pages:build_page_set",
            DatasetSettings,
            inputs=["pages"],
            description="Validated pages with their tables' boxes, split into train, val and test.",
            version=3,
            checks=CHECKS,
        ),
        Step(
            "document_pages",
            f"{_HERE}.data.labelled_pages:split_pages",
            inputs=["tables", "document_set", "dataset"],
            description="Whole pages from documents and `review`, each in its tables' split.",
            by_content=True,
            _needs_any=["documents", *reviewed],
        ),
        Step(
            DETECTOR,
            f"{_HERE}.detection.training:train_detector",
            DetectorSettings,
            inputs=["pages", "page_set", "document_set", "document_pages", "start"],
            description="The model that finds the tables on a page.",
            trains=True,
            _is_idle=f"{_HERE}.data.labelled_pages:keeps_its_detector",
            _needs_any=["pages", "documents", *reviewed],
        ),
        Step(
            LAYOUT,
            f"{_HERE}.layout.training:train_layout",
            LayoutSettings,
            inputs=["dataset", "align", "document_set", "document_pages", "start"],
            description="The model that finds and splits a page's tables by where its words lie.",
            trains=True,
            when=lambda _: options.architecture == "grid",
            _is_idle=f"{_HERE}.start:is_untrained",
            _needs_any=["documents", *(["tables"] if has_layout else [])],
        ),
        Step(
            "model",
            f"{_HERE}.steps.model:assemble_model",
            inputs=[
                "dataset",
                "align",
                "corpus",
                "left_out",
                "pdf_text",
                "start",
                *parts,
                "page_set",
                "document_pages",
                DETECTOR,
                LAYOUT,
            ],
            description="One self-contained folder that turns images into tables.",
            version=3,
            options=["architecture"],
        ),
        Step(
            "evaluate",
            f"{_HERE}.steps.evaluate:evaluate_model",
            inputs=[
                "dataset",
                "model",
                "start",
                "left_out",
                "page_set",
                "document_set",
                "document_pages",
            ],
            description="The saved model's scores on the test split, from the images alone.",
            version=3,
            distributed=True,
            checks=["test_set_unseen"],
        ),
    ]


def _preset(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Sources are lists, so a project's own replace the preset's."""
    owners = {each.name: each for each in ARCHITECTURES.values() if name in each.presets}
    asked = str(options.get("architecture"))
    if asked in ARCHITECTURES and asked not in owners:
        *others, last = ARCHITECTURES[asked].presets
        raise ValueError(
            f"{name} is a size of the {min(owners)} architecture; "
            f"{asked} has {', '.join(others)} and {last}"
        )
    architecture = owners.get(asked) or next(iter(owners.values()))
    own = architecture.presets[name](options)
    return {
        "options": {"architecture": architecture.name},
        "sources": own["sources"],
        "runtime": _RUNTIMES[name],
        "steps": {
            DETECTOR: detector_preset(name, options.get("init_from") == "ready"),
            **own["steps"],
        },
    }


def _supplied(options: Options) -> str | None:
    if options.init_from is None:
        return None
    if options.init_from == "champion":  # only the steps are asked for, before any is chosen
        return "model"
    start = inspect_start(Path(options.init_from))
    if start.architecture != options.architecture:
        raise ValueError(
            f"init_from holds {start.architecture} weights; set architecture: {start.architecture}"
        )
    if start.supplies == "vqvae" and not options.pretrain:
        raise ValueError("init_from holds only a VQ-VAE, which is of no use with `pretrain: false`")
    return start.supplies


def _encoders_agree(steps: Mapping[str, Any]) -> None:
    if "beit" not in steps:
        return
    for name, config in steps.items():
        encoder = getattr(config, "encoder", None)
        if encoder not in (None, steps["beit"].encoder):
            raise ValueError(
                f"{name} starts from the encoder that beit trains, so give {name}.encoder and "
                "beit.encoder the same values"
            )


recipe = Recipe(
    name="table",
    sources={
        "tables": TableSource,
        "images": ImageSource,
        "pages": PageSource,
        "documents": DocumentSource,
    },
    pinned={"images": "tables"},
    options=Options,
    steps=_steps,
    presets={name: partial(_preset, name) for name in _RUNTIMES},
    default_preset="cpu",
    validate=_encoders_agree,
    metric="teds",
    metrics={
        **dict.fromkeys((*_SCORES, "detection_f1", "tables_right", "layout_right"), "higher"),
        "false_tables": "lower",
    },
    load=f"{_HERE}.steps.architectures:load_table_model",
    check=f"{_HERE}.steps.checking:check_sources",
    predict="ml.tables.files.images:predict_files",
    example=_EXAMPLE,
    score=f"{_HERE}.metrics.scoring:score_files",
    _shipped={"ready": Path(tables.__file__).with_name("ready")},
    _export=f"{_HERE}.steps.export:export_model",
    _samples=f"{_HERE}.steps.changes:describe",
    _other_parts={
        **{"detection_f1": 0.01, "tables_right": 0.02},
        **{"false_tables": 0.1, "layout_right": 0.1},
    },
    _stand_ins={"documents": ("tables", "tables_right")},
)
