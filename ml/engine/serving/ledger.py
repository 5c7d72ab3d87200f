"""The record of an inbox's results: for each input, its outputs and the version that made them.

It is a hidden file of JSON lines in the output folder, so it moves with the results. Lines are only
appended, and an input's last line counts.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

LEDGER = ".trainwright-predictions.jsonl"


@dataclass(frozen=True)
class Entry:
    input: str
    status: Literal["written", "failed", "kept"]
    """`kept` means that a person has changed an output, so the input was not read again."""
    attempt: str
    """A digest of the input, the model and the settings that were last tried."""
    folder: str
    time: str
    version: int | str | None = None
    """Of the model that made `outputs`."""
    outputs: list[str] = field(default_factory=list)
    confidence: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


_ENTRY = TypeAdapter(Entry)
"""It passes over the fields of a later release."""


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._file = folder / LEDGER
        self.entries: dict[str, Entry] = {}
        """By input, the newest last."""
        with suppress(FileNotFoundError), self._file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # a line that a crash tore
                    self._keep(_ENTRY.validate_python(json.loads(line)))

    def add(self, entry: Entry) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("ab+") as lines:
            lines.seek(max(0, lines.tell() - 1))
            line = json.dumps(asdict(entry)).encode() + b"\n"
            if lines.read(1) not in (b"", b"\n"):  # a crash tore the last line
                line = b"\n" + line
            lines.write(line)
        self._keep(entry)

    def _keep(self, entry: Entry) -> None:
        self.entries.pop(entry.input, None)
        self.entries[entry.input] = entry
