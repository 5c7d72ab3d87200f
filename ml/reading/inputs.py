"""The files that `predict` is given, and the names of its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from os.path import isdir, realpath
from pathlib import Path

from ml.reading.receipts import Receipts

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")


def or_compressed(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + packing for packing in ("", *COMPRESSIONS) for suffix in suffixes)


RECORD_SUFFIXES = or_compressed(".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
TEXT_SUFFIXES = or_compressed(".txt", ".md")


def unpacked_name(name: str | Path) -> Path:
    path = Path(name)
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


@dataclass(frozen=True)
class Inputs:
    places: dict[Path, Path]
    """Each file, with its place below the input that named it."""
    outputs: dict[Path, list[Path]]
    """For each file that can be used, its output in each format."""
    refused: dict[Path, str]
    """The inputs that cannot be used, and why."""


def find_inputs(
    inputs: Sequence[Path], suffixes: tuple[str, ...], noun: str, out: Path, kinds: Sequence[str]
) -> Inputs:
    """Raises `ValueError` only if no input can be used."""
    places, refused = {}, {}
    for given in inputs:
        if not given.is_dir():
            places[given] = Path(given.name)
        elif files := _without_earlier_outputs(files_in(given, suffixes), out):
            places |= {file: file.relative_to(given) for file in files}
        else:
            plain = (suffix for suffix in suffixes if not suffix.endswith(COMPRESSIONS))
            refused[given] = f"{given} has no {noun} ({', '.join(plain)})"
    taken = {realpath(file) for file in places}
    outputs = {}
    for file, name in output_names(places).items():
        targets = [out / f"{name}.{kind}" for kind in kinds]
        if lost := [target for target in targets if realpath(target) in taken]:
            refused[file] = f"the input {lost[0]} would be overwritten; choose another --out"
        else:
            outputs[file] = targets
    if refused and not outputs:
        raise ValueError(next(iter(refused.values())))
    return Inputs(places, outputs, refused)


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    visible = (
        file
        for file in folder.rglob("*")
        if file.name.lower().endswith(suffixes)
        and not any(part[0] == "." for part in file.relative_to(folder).parts)
    )
    return sorted(filterfalse(isdir, visible))  # unlike `Path.is_dir`, it never raises


def _without_earlier_outputs(files: list[Path], out: Path) -> list[Path]:
    """Leaves out what `predict` wrote into `out` before, unless there are no other files."""
    receipts = Receipts()
    real_out = realpath(out)
    parents = {file.parent for file in files}
    in_out = {parent for parent in parents if Path(realpath(parent)).is_relative_to(real_out)}
    return [f for f in files if f.parent not in in_out or not receipts.digests(f)] or files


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
