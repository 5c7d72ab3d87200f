"""The `dataset` step, `trainwright check`, and the stored samples."""

import hashlib
import io
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from ml.datasets.intake import Intake, dataset_metrics, findings, refuse_export
from ml.datasets.mapped import MappedArray
from ml.datasets.settings import split_named
from ml.datasets.splits import Placed, Submission
from ml.datasets.stored import read_index, write_index
from ml.engine import Context, InputError, SourceFiles
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, printable
from ml.recipes.flow.copies import Thumbnails
from ml.recipes.flow.settings import ClassSource, Domain, PictureSettings

DOMAIN = "domain.json"
_VALUES = "values"
_LABELS = "labels.npy"
_LARGEST_LATENT = 1e6


class Samples:
    """One split. Images lie in [-1, 1]; latents are as they were given."""

    def __init__(self, folder: Path, split: str, without: frozenset[str] = frozenset()) -> None:
        self._rows = list(read_index(folder, split, without=without))
        self._values = MappedArray(folder / _VALUES, "<f4", load_domain(folder).shape)
        self._labels = np.load(folder / _LABELS)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self._rows[index]
        return torch.from_numpy(np.array(self._values[row])), int(self._labels[row])


class ClassIntake(Intake[Placed]):
    def __init__(self, config: PictureSettings, context: Context) -> None:
        self._thumbnails = Thumbnails()
        super().__init__("images", stratified=True, find_copies=self._thumbnails.copies)
        self._entries = context.sources["images"]
        self._context = context
        has_files = any(entry.hashes for entry in self._entries)
        self._size = config.size or (32 if has_files else 8)
        self._mode = "L" if (config.channels or (3 if has_files else 1)) == 1 else "RGB"
        self.labels: list[str] = []
        self.form: tuple[Any, bool] | None = None
        """The first sample's shape, and whether it is a latent."""

    def read(self) -> Iterator[np.ndarray]:
        for entry in self._entries:
            source = entry.settings
            assert isinstance(source, ClassSource)
            if source.digits:
                for number, (image, label) in enumerate(_digits()):
                    yield self._accept(image, label, source.split, f"digit {number}", "")
            elif entry.hashes:
                for name in self._context.progress(entry.hashes, "reading"):
                    try:
                        yield from self._read_file(entry, name, source.split)
                    except BadRecord as fault:
                        self.reject(str(entry.root / name), None, fault)

    def _read_file(self, entry: SourceFiles, name: str, split: str | None) -> Iterator[np.ndarray]:
        folders = entry.undated(name).split("/")[:-1]
        if len(folders) > 1 and (own := split_named(folders[0])):
            del folders[0]
            split = split or own
        if not folders:
            raise BadRecord("it is in no class's folder")
        data = entry.read(name)
        label = unicodedata.normalize("NFC", printable(folders[0]))
        for sample in _latents(data) if name.lower().endswith(".npy") else [decode_image(data)]:
            yield self._accept(sample, label, split, name, entry.arrival(name))

    def _accept(
        self, sample: Any, label: str, split: str | None, name: str, day: str
    ) -> np.ndarray:
        values = sample
        is_latent = isinstance(sample, np.ndarray)
        if not is_latent:
            square = ImageOps.fit(sample.convert(self._mode), (self._size, self._size))
            values = np.atleast_3d(np.asarray(square, "<f4")).transpose(2, 0, 1) / 127.5 - 1
        self.form = self.form or (values.shape, is_latent)
        if self.form != (values.shape, is_latent):
            kind = "a latent" if self.form[1] else "an image"
            raise BadRecord(
                f"its shape is {values.shape}, and the first was {kind} of {self.form[0]}"
            )
        # Of the sample as it was given, so that another `size` leaves the splits alone.
        digest = hashlib.sha256(sample.tobytes()).hexdigest()[:20]
        placed = Placed(len(self.accepted), digest, split)
        if not is_latent:
            self._thumbnails.add(placed.row, sample)
        checksum = zlib.crc32(label.encode())
        self.accepted.append(Submission(placed, printable(name), day, False, checksum))
        self.labels.append(label)
        return values


def build_dataset(config: PictureSettings, context: Context) -> dict[str, float]:
    intake = ClassIntake(config, context)
    with (context.output / _VALUES).open("wb") as file:
        file.writelines(values.tobytes() for values in intake.read())
    splits = intake.settle(config.max_rejected, context)
    classes = sorted({intake.labels[p.row] for p in splits.index if p.split == "train"})
    if unknown := {intake.labels[placed.row] for placed in splits.index} - set(classes):
        raise InputError(f"the class '{min(unknown)}' has no training sample")
    assert intake.form
    domain = Domain(classes=tuple(classes), shape=intake.form[0], is_latent=intake.form[1])
    (context.output / DOMAIN).write_text(domain.model_dump_json(), "utf-8")
    ids = {label: number for number, label in enumerate(classes)}
    np.save(context.output / _LABELS, [ids.get(label, -1) for label in intake.labels])
    write_index(context.output, splits)
    return {**dataset_metrics(splits, intake), "classes": len(classes)}


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    intake = ClassIntake(configs["dataset"], context)
    for _ in intake.read():
        pass
    splits = intake.review(configs["dataset"].max_rejected, context)
    return findings(splits, intake, classes=dict(Counter(intake.labels)))


def load_domain(folder: Path) -> Domain:
    return Domain.model_validate_json((folder / DOMAIN).read_bytes())


def _latents(data: bytes) -> np.ndarray:
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # a damaged header gives any kind
        raise BadRecord(f"it is not a NumPy array of numbers: {error}") from None
    if array.ndim not in (3, 4) or array.dtype.kind not in "fiu" or not array.size:
        raise BadRecord(
            "it should be numbers of the shape (channels, height, width), or a stack of those, "
            f"not {array.dtype} of {array.shape}"
        )
    if not (np.abs(array.astype(float)) < _LARGEST_LATENT).all():
        raise BadRecord("it has values that are huge or not finite")
    return array.astype("<f4").reshape(-1, *array.shape[-3:])


def _digits() -> Iterator[tuple[Image.Image, str]]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    for values, label in zip(digits.images, digits.target, strict=True):
        yield Image.fromarray((values * 255 / 16).round().astype(np.uint8)), str(label)
