"""What the engine is given for one input."""

from collections.abc import Iterable, Mapping
from pathlib import Path


class ResultFiles(dict[Path, bytes | None]):
    """Each file's bytes, or None to remove it. An inbox follows the tables' `confidences`."""

    def __init__(self, files: Mapping[Path, bytes | None], confidences: Iterable[float]) -> None:
        super().__init__(files)
        self.confidences = list(confidences)
