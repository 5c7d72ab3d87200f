"""The `dataset` step, `trainwright check`, and the stored samples."""

import hashlib
import io
import json
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn.utils.rnn import pad_sequence

from ml.datasets.intake import Intake, dataset_metrics, findings, refuse_export
from ml.datasets.mapped import MappedArray
from ml.datasets.settings import split_named, split_of_file
from ml.datasets.splits import Placed, Submission
from ml.datasets.stored import read_index, write_index
from ml.engine import Context, InputError, SourceFiles
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, Notes, printable
from ml.recipes.flow.captioned import find_captioned
from ml.recipes.flow.copies import Thumbnails
from ml.recipes.flow.settings import SHARDS, ClassSource, Domain, PictureSettings

DOMAIN = "domain.json"
FEATURES, FEATURE_ENDS = "features", "ends.npy"
"""In the step `captions`: the tokens of all captions, and where each caption ends."""
_CAPTIONS = "captions.json"
_VALUES = "values"
_LABELS = "labels.npy"
_LARGEST_LATENT = 1e6
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Samples:
    """One split. Images lie in [-1, 1]; latents are as they were given.

    A label is the number of a class, or of a caption.
    """

    def __init__(self, folder: Path, split: str, without: frozenset[str] = frozenset()) -> None:
        self._rows = list(read_index(folder, split, without=without))
        self._values = MappedArray(folder / _VALUES, "<f4", load_domain(folder).shape)
        self._labels = np.load(folder / _LABELS)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        row = self._rows[index]
        return torch.from_numpy(np.array(self._values[row])), int(self._labels[row])


class Conditions:
    """What the network is given for each label: a class, or its caption's encoded tokens."""

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        folder = inputs.get("captions") or inputs["dataset"]
        self.domain = load_domain(folder)
        if shape := self.domain.caption_shape:
            self._features = MappedArray(folder / FEATURES, "<f2", shape[1:])
            self._ends = np.load(folder / FEATURE_ENDS)

    def of(self, labels: Iterable[int]) -> torch.Tensor:
        if not self.domain.caption_shape:
            return torch.tensor(list(labels))
        parts = (self._features[self._ends[label] : self._ends[label + 1]] for label in labels)
        return pad_sequence([torch.from_numpy(np.array(part, np.float32)) for part in parts], True)


class PictureIntake(Intake[Placed]):
    def __init__(self, config: PictureSettings, context: Context) -> None:
        self._thumbnails = Thumbnails()
        self.has_captions = context.options.get("condition") == "text"
        super().__init__(
            "images", stratified=not self.has_captions, find_copies=self._thumbnails.copies
        )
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
                    label = f"a handwritten {_NUMBERS[int(label)]}" if self.has_captions else label
                    yield self._accept(image, label, source.split, f"digit {number}", "")
            elif self.has_captions:
                yield from self._read_captioned(entry, source.split)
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
        for sample in _decoded(name, data):
            yield self._accept(sample, label, split, name, entry.arrival(name))

    def _read_captioned(self, entry: SourceFiles, split: str | None) -> Iterator[np.ndarray]:
        for found in self._context.progress(find_captioned(entry), "reading"):
            notes, path = Notes(), str(entry.root / found.name)
            is_shard = found.file.lower().endswith(SHARDS)  # an image's own name says nothing
            own = split_of_file(found.file if is_shard else f"{Path(found.file).parent}/")
            try:
                caption, day = found.caption(notes), entry.arrival(found.file)
                for sample in _decoded(found.name, found.read()):
                    yield self._accept(sample, caption, split or own, found.name, day)
            except BadRecord as fault:
                self.reject(path, None, fault)
            for note in notes:
                self.note(note, path)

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
    intake = PictureIntake(config, context)
    with (context.output / _VALUES).open("wb") as file:
        file.writelines(values.tobytes() for values in intake.read())
    splits = intake.settle(config.max_rejected, context)
    names = sorted({intake.labels[placed.row] for placed in splits.index})
    trained = {intake.labels[placed.row] for placed in splits.index if placed.split == "train"}
    if intake.has_captions:
        (context.output / _CAPTIONS).write_text(json.dumps(names), "utf-8")
    elif unknown := set(names) - trained:
        raise InputError(f"the class '{min(unknown)}' has no training sample")
    assert intake.form
    classes = () if intake.has_captions else tuple(names)
    domain = Domain(classes=classes, shape=intake.form[0], is_latent=intake.form[1])
    save_domain(domain, context.output)
    ids = {label: number for number, label in enumerate(names)}
    np.save(context.output / _LABELS, [ids.get(label, -1) for label in intake.labels])
    write_index(context.output, splits)
    return {**dataset_metrics(splits, intake), "classes" if classes else "captions": len(names)}


def check_sources(
    configs: Mapping[str, Any], context: Context, export: Path | None
) -> dict[str, Any]:
    refuse_export(export)
    intake = PictureIntake(configs["dataset"], context)
    for _ in intake.read():
        pass
    splits = intake.review(configs["dataset"].max_rejected, context)
    if intake.has_captions:
        return findings(splits, intake, captions=len(set(intake.labels)))
    return findings(splits, intake, classes=dict(Counter(intake.labels)))


def load_domain(folder: Path) -> Domain:
    return Domain.model_validate_json((folder / DOMAIN).read_bytes())


def save_domain(domain: Domain, folder: Path) -> None:
    (folder / DOMAIN).write_text(domain.model_dump_json(exclude_none=True), "utf-8")


def load_captions(folder: Path) -> list[str]:
    return json.loads((folder / _CAPTIONS).read_bytes())


def _decoded(name: str, data: bytes) -> Iterable[Any]:
    return _latents(data) if name.lower().endswith(".npy") else [decode_image(data)]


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
