"""The files that `predict` is given, and the names of its outputs. Faults are `ValueError`s."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")


def or_compressed(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + packing for packing in ("", *COMPRESSIONS) for suffix in suffixes)


RECORD_SUFFIXES = or_compressed(".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
TEXT_SUFFIXES = or_compressed(".txt", ".md")


def unpacked_name(name: str | Path) -> Path:
    path = Path(name)
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def find_inputs(inputs: Sequence[Path], suffixes: tuple[str, ...], noun: str) -> dict[Path, Path]:
    """Each file, with its place below the input that named it."""
    found = {}
    for given in inputs:
        if not given.is_dir():
            found[given] = Path(given.name)
            continue
        visible = {
            file: file.relative_to(given)
            for file in sorted(given.rglob("*"))
            if file.name.lower().endswith(suffixes)
            and not file.is_dir()
            and not any(part[0] == "." for part in file.relative_to(given).parts)
        }
        if not visible:
            plain = (suffix for suffix in suffixes if not suffix.endswith(COMPRESSIONS))
            raise ValueError(f"{given} has no {noun} ({', '.join(plain)})")
        found |= visible
    return found


def output_files(inputs: dict[Path, Path], out: Path, kind: str) -> dict[Path, Path]:
    files = {file: out / f"{name}.{kind}" for file, name in output_names(inputs).items()}
    if lost := {file.resolve() for file in files.values()} & {file.resolve() for file in inputs}:
        raise ValueError(f"the input {min(lost)} would be overwritten; choose another --out")
    return files


def output_names(inputs: dict[Path, Path]) -> dict[Path, str]:
    """Each input's stem, or if two share one its whole name, or else that and a number."""

    def clashing(names: dict[Path, str]) -> list[Path]:
        counts = Counter(name.casefold() for name in names.values())
        return [file for file, name in names.items() if counts[name.casefold()] > 1]

    names = {file: str(unpacked_name(place).with_suffix("")) for file, place in inputs.items()}
    names |= {file: str(inputs[file]) for file in clashing(names)}
    while same := clashing(names):
        names |= {file: f"{names[file]}-{number}" for number, file in enumerate(same, 1)}
    return names
