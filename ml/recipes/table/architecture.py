"""All that the shared steps know of an architecture. Each one's folder exports one such value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml.engine import Step
from ml.recipes.table.start import Start


@dataclass(frozen=True)
class PublishedWeights:
    """Files in another project's layout that `options.init_from` may name."""

    names: str
    """What they are called, for a message."""
    find: Callable[[Path], Start | None]
    convert: str
    """Writes a `Start` into a folder, in our layout."""


@dataclass(frozen=True)
class Architecture:
    """Code is named as `module:name`, so that planning imports none of it."""

    name: str
    beit: Step
    fine_tunings: Sequence[Step]
    """Each trains the part of the model that has its name."""
    presets: Mapping[str, Callable[[Mapping[str, Any]], dict[str, Any]]]
    """By name: from the options as the user wrote them, to `sources` and `steps`."""
    recogniser: str
    """From a model folder and a device to its `Recogniser`."""
    crops: str
    """The `Crops` that its VQ-VAE trains on."""
    vocabulary: str
    """Writes its vocabularies for the training labels, and returns the `vocab` step's metrics."""
    vocabulary_files: Sequence[str]
    published: PublishedWeights | None = None
    graphs: Sequence[str] = ()
    """Its networks that are also stored as ONNX."""
    calibrate: str | None = None
    """Fits the confidences of a model folder to the validation tables, and saves that in it."""
