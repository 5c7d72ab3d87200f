"""What `options.init_from` holds, judged without loading it. The engine has made it a path."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

ARCHITECTURE = "architecture.json"
PUBLISHED_PARTS = {
    "structure": ("unitable_*structure.pt", "vocab_html.json"),
    "bbox": ("unitable_*bbox.pt", "vocab_bbox.json"),
    "cell": ("unitable_*content.pt", "vocab_cell_6k.json"),
}
_PRETRAINED = {"beit": "ssp_*.pt", "vqvae": "vqvae_*.pt"}


@dataclass(frozen=True)
class Start:
    supplies: Literal["model", "beit", "vqvae"]
    architecture: str = "unitable"
    weights: dict[str, Path] = field(default_factory=dict)
    """UniTable's published files by their part. A model of ours has none."""
    vocabularies: dict[str, Path] = field(default_factory=dict)


def architecture_of(model: Path) -> str:
    return str(json.loads((model / ARCHITECTURE).read_bytes())["architecture"])


def inspect_start(location: Path) -> Start:
    """Raises `ValueError`. Of the published files, it takes those that are furthest along."""
    if (location / "model.json").exists():
        try:
            return Start("model", architecture_of(location))
        except (OSError, ValueError, LookupError):
            raise ValueError(f"{location} is no table model, or is not whole") from None
    files = sorted(location.rglob("*")) if location.is_dir() else [location]

    def find(pattern: str) -> Path | None:
        found = [file for file in files if fnmatch(file.name, pattern)]
        if len(found) > 1:
            names = ", ".join(str(file.relative_to(location)) for file in found)
            raise ValueError(f"{location} has {names}; keep one, or name that file")
        return found[0] if found else None

    def require(pattern: str) -> Path:
        if (file := find(pattern)) is None:
            raise ValueError(f"{location} has some of UniTable's finished models, but no {pattern}")
        return file

    if any(find(weights) for weights, _ in PUBLISHED_PARTS.values()):
        weights, vocabularies = (
            {part: require(names[n]) for part, names in PUBLISHED_PARTS.items()} for n in (0, 1)
        )
        return Start("model", weights=weights, vocabularies=vocabularies)
    for part, pattern in _PRETRAINED.items():
        if file := find(pattern):
            return Start("beit" if part == "beit" else "vqvae", weights={part: file})
    raise ValueError(
        f"{location} holds no model: no model.json, unitable_*.pt, ssp_*.pt or vqvae_*.pt"
    )
