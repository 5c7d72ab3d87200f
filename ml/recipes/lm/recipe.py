"""The lm recipe."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ml.datasets.settings import CHECKS
from ml.engine import Recipe, Step
from ml.nn.pretrained_source import PretrainedSource
from ml.nn.runtimes import IN_PROCESS, SHARDED, TWO_CORES
from ml.nn.starting import other_size
from ml.recipes.lm import settings

_HERE = "ml.recipes.lm"
_EXAMPLE = """\
preset: demo  # or smoke, or base
# sources:
#   texts: {path: ../data/texts}  # text, JSON Lines or Parquet files
#   finetune_texts: {path: ../data/own}  # beside base: {hub: NAME}, which replaces pretraining
# options: {mode: text, finetune: true}  # mode: semantic also reads lists of codes
# steps:
#   tokenizer: {tokens: 1024}
#   pretrain: {context: 128, train: {max_steps: 2000}}
"""
_SIZES: dict[str, dict[str, Any]] = {
    "smoke": {"context": 96, "width": 16, "depth": 1, "hidden": 32, "fast_depth": 1},
    "demo": {"dropout": 0.1},
    "base": {
        "context": 2048,
        "width": 1024,
        "depth": 24,
        "heads": 16,
        "hidden": 4096,
        "fast_depth": 4,
        "rope_base": 1e6,
        "gradient_checkpointing": True,
    },
}
_TRAINING: dict[str, dict[str, Any]] = {
    "smoke": {"max_steps": 6, "batch_size": 4},
    "demo": {"max_steps": 2000, "batch_size": 16, "lr": 3e-3, "val_batches": 20},
    "base": {"max_steps": 100_000, "batch_size": 256, "micro_batch_size": 8, "lr": 3e-4},
}
_FROM_A_BASE: dict[str, dict[str, Any]] = {
    "smoke": {"max_steps": 6, "batch_size": 4},
    "demo": {"epochs": 3, "batch_size": 8},
    "base": {"epochs": 2, "batch_size": 64, "micro_batch_size": 4},
}


def _preset(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("from_base"):
        tuning = {**_FROM_A_BASE[name], "weight_decay": 0.0, "val_batches": 20}
        finetune = {"rate_is_open": True, "gradient_checkpointing": name == "base", "train": tuning}
        return {
            "sources": {"finetune_texts": [{"synthetic": 200}] if name == "smoke" else []},
            "runtime": {"smoke": IN_PROCESS, "demo": {}, "base": SHARDED}[name],
            "steps": {"finetune": finetune},
        }
    rows = 60 if name == "smoke" else 5000
    train = _TRAINING[name]
    reading = {"passage": 32_000} if name == "base" else {}
    later = {
        **train,
        "max_steps": max(4, train["max_steps"] // 10),
        "lr": train.get("lr", 1e-3) / 5,
    }
    return {
        "sources": {"texts": [{"synthetic": rows}], "finetune_texts": [{"synthetic": rows // 2}]},
        "runtime": {"smoke": IN_PROCESS, "demo": TWO_CORES, "base": SHARDED}[name],
        "steps": {
            "corpus": reading,
            "finetune_corpus": reading,
            "tokenizer": {"tokens": {"smoke": 280, "demo": 1024, "base": 32_000}[name]},
            "pretrain": {**_SIZES[name], "train": train},
            "finetune": {"train": later},
        },
    }


def _reading(prefix: str, when: Any) -> Step:
    return Step(
        f"{prefix}corpus",
        f"{_HERE}.corpus:build_corpus",
        settings.CorpusSettings,
        inputs=[f"{prefix}texts", "pretrained"],
        description="Validated passages, split into train, val and test.",
        version=3,
        options=["mode"],
        checks=CHECKS,
        when=when,
    )


def _packing(prefix: str, when: Any) -> Step:
    return Step(
        f"{prefix}dataset",
        f"{_HERE}.sequences:pack_corpus",
        inputs=[f"{prefix}corpus", "tokenizer", "pretrained"],
        description="The train and val passages as tokens, end to end.",
        when=when,
    )


def _fine_tunes(options: settings.Options) -> bool:
    return options.finetune or options.from_base


def _has_base(options: settings.Options) -> bool:
    return options.from_base


def _pretrains(options: settings.Options) -> bool:
    return not options.from_base


def _validate(steps: Mapping[str, Any]) -> None:
    if "pretrain" in steps and "finetune" in steps:
        for name in ("lora", "context", "gradient_checkpointing"):
            if getattr(steps["finetune"], name):
                raise ValueError(f"finetune.{name} goes with the source `base`")


def _misfit(model: Path, steps: Mapping[str, Any], options: settings.Options) -> str | None:
    if settings.has_base(model) != options.from_base:
        return f"it was trained {'without' if options.from_base else 'from'} a base"
    if options.from_base:
        return other_size(model, steps["finetune"], ["lora"])
    shape = settings.Shape.model_validate_json((model / settings.SHAPE).read_bytes())
    if bool(shape.codebooks) != (options.mode == "semantic"):
        return f"it was not trained in the mode {options.mode}"
    if shape.tokens > steps["tokenizer"].tokens:
        return f"it has {shape.tokens:,} tokens, which is more than steps.tokenizer.tokens"
    sizes = ["width", "depth", "heads", "kv_heads", "hidden", "fast_depth", "rope_base"]
    return other_size(model, steps["pretrain"], sizes)


recipe = Recipe(
    name="lm",
    sources={
        "texts": settings.TextSource,
        "finetune_texts": settings.TextSource,
        settings.BASE: PretrainedSource,
    },
    options=settings.Options,
    steps=[
        Step(
            "pretrained",
            f"{_HERE}.open_model.network:take_base",
            inputs=[settings.BASE],
            description="A copy of the base and its tokenizer.",
            when=_has_base,
        ),
        _reading("", _pretrains),
        Step(
            "tokenizer",
            f"{_HERE}.vocabulary:train_tokenizer",
            settings.TokenizerSettings,
            inputs=["corpus"],
            description="Byte-level BPE, learnt from the training split.",
            options=["mode", "init_from"],
            when=_pretrains,
        ),
        _packing("", _pretrains),
        _reading("finetune_", _fine_tunes),
        _packing("finetune_", _fine_tunes),
        Step(
            "pretrain",
            f"{_HERE}.training:pretrain",
            settings.PretrainSettings,
            inputs=["tokenizer", "dataset"],
            description="A Llama-style transformer, trained from scratch or from `init_from`.",
            trains=True,
            options=["init_from"],
            when=_pretrains,
        ),
        Step(
            "baseline",
            f"{_HERE}.evaluation:score_base",
            inputs=["finetune_corpus", "pretrained"],
            description="The base's scores on the test split, which a first champion must beat.",
            distributed=True,
            when=_has_base,
        ),
        Step(
            "finetune",
            f"{_HERE}.training:finetune",
            settings.FinetuneSettings,
            inputs=["tokenizer", "finetune_dataset", "pretrain", "pretrained"],
            description="The pretrained transformer or the base, trained on the fine-tuning texts.",
            trains=True,
            options=["init_from"],
            when=_fine_tunes,
        ),
        Step(
            "model",
            f"{_HERE}.model:assemble_model",
            inputs=["corpus", "finetune_corpus", "tokenizer", "pretrain", "pretrained", "finetune"],
            description="One self-contained folder that continues a text, or gives its codes.",
        ),
        Step(
            "evaluate",
            f"{_HERE}.evaluation:evaluate_model",
            inputs=["corpus", "finetune_corpus", "baseline", "model"],
            description="Bits per byte on the test split.",
            version=2,
            options=["mode"],
            distributed=True,
        ),
    ],
    presets={name: partial(_preset, name) for name in _SIZES},
    default_preset="demo",
    metric="bits_per_byte",
    metrics={
        "bits_per_byte": "lower",
        "code_top5": "higher",
        "exact_generations": "higher",
        "exact_answers": "higher",
    },
    validate=_validate,
    load=f"{_HERE}.model:LanguageModel",
    check=f"{_HERE}.corpus:check_sources",
    example=_EXAMPLE,
    _misfit=_misfit,
    _base=settings.BASE,
    _export=f"{_HERE}.export:export_model",
)
