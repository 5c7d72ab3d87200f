"""Recognises UniTable's published files by their names, without loading them."""

from fnmatch import fnmatch
from pathlib import Path

from ml.recipes.table.start import Start

PUBLISHED_PARTS = {
    "structure": ("unitable_*structure.pt", "vocab_html.json"),
    "bbox": ("unitable_*bbox.pt", "vocab_bbox.json"),
    "cell": ("unitable_*content.pt", "vocab_cell_6k.json"),
}


def find_published(location: Path) -> Start | None:
    """Takes those that are furthest along. Raises `ValueError` if they are unclear."""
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
        weights = {part: require(names[0]) for part, names in PUBLISHED_PARTS.items()}
        vocabularies = {part: require(names[1]) for part, names in PUBLISHED_PARTS.items()}
        return Start("model", "unitable", weights, vocabularies)
    if file := find("ssp_*.pt"):
        return Start("beit", "unitable", {"beit": file})
    if file := find("vqvae_*.pt"):
        return Start("vqvae", "unitable", {"vqvae": file})
    return None
