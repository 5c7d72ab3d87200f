"""`trainwright predict` for a recipe that has none of its own: records in, and records out.

The model's `predict` takes a list of records and returns one result for each. It may name the
`columns` that it needs. Each output row is the input's row with its result.
"""

import io
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ml.engine.base.errors import InputError
from ml.engine.recipe.model_folder import takes_columns
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.record_columns import as_csv, as_parquet, csv_line, predicted_table
from ml.reading.batches import plain_batches
from ml.reading.columns import as_array
from ml.reading.inputs import RECORD_SUFFIXES, TEXT_SUFFIXES, find_inputs
from ml.reading.parsing import BadRecord, Notes
from ml.reading.records import Record, read_records
from ml.reading.spreadsheets import as_csv_file

_AT_ONCE = 256


def predict_records(
    model: Any,
    inputs: Sequence[Path],
    kinds: Sequence[str],
    outputs: Outputs,
    warn: Callable[[str], None],
    on_confidences: Callable[[list[float]], None],
) -> dict[Path, Callable[[], list[Path]]]:
    """For each input, the work that writes it in each format and returns those files."""
    kinds = [kind.lower() for kind in kinds] or ["csv"]
    if unknown := [kind for kind in kinds if kind not in _WRITERS]:
        raise InputError(f"--format should be one of {', '.join(_WRITERS)}, not '{unknown[0]}'")
    suffixes = RECORD_SUFFIXES + TEXT_SUFFIXES
    try:
        found = find_inputs(inputs, suffixes, "files of records", outputs.folder, kinds)
    except ValueError as error:
        raise InputError(str(error)) from None

    def write(source: Path) -> list[Path]:
        if source in found.refused:
            raise InputError(found.refused[source])
        by_columns = takes_columns(model) and "jsonl" not in kinds
        if by_columns and _predict_columns(model, source, found.outputs[source], outputs):
            return found.outputs[source]
        # Pictures and arrays wait there, so that a refusal leaves every earlier file as it was.
        with TemporaryDirectory() as waiting:
            targets = found.outputs[source]
            on_confidences(_predict_file(model, source, targets, Path(waiting), outputs, warn))
        return found.outputs[source]

    return {source: partial(write, source) for source in (*found.outputs, *found.refused)}


def _predict_columns(model: Any, source: Path, targets: list[Path], outputs: Outputs) -> bool:
    """False for a file that has to be read record by record."""
    with _opened(source) as file:
        batches = plain_batches(file, source.name, model.columns, model._numbers)
        if batches is None:
            return False
        table, faults = predicted_table(model, batches)
    writers = {".csv": as_csv, ".parquet": as_parquet}
    outputs.write({target: writers[target.suffix](table) for target in targets})
    _report(faults, len(table), source, targets[0])
    return True


@contextmanager
def _opened(source: Path) -> Iterator[BinaryIO]:
    try:
        with source.open("rb") as file:
            yield file
    except BadRecord as fault:
        raise InputError(fault.at(source)) from None
    except OSError as error:
        raise InputError(f"{error.filename or source}: {error.strerror}") from None


def _report(faults: list[str], rows: int, source: Path, target: Path) -> None:
    if faults:
        raise InputError(
            f"{source}, {faults[0]}. {len(faults):,} of {rows:,} records failed; {target} has "
            "their errors, and the results of the others"
        )


def _predict_file(
    model: Any,
    source: Path,
    targets: list[Path],
    waiting: Path,
    outputs: Outputs,
    warn: Callable[[str], None],
) -> list[float]:
    """Returns the results' confidences. A row that fails keeps its place, with its `error`."""
    confidences = []
    notes = Notes()
    rows: list[Record] = []
    faults = []
    apart = waiting / targets[0].stem
    with _opened(source) as file:
        columns = getattr(model, "columns", ())
        numbers = getattr(model, "_numbers", None)
        numbered = read_records(file, source.name, columns, notes, "", numbers)
        while batch := dict(islice(numbered, _AT_ONCE)):
            results = iter(_results(model, [r for r in batch.values() if isinstance(r, dict)]))
            for line, record in batch.items():
                result = next(results) if isinstance(record, dict) else record
                if isinstance(result, Exception):
                    faults.append(f"line {line}: {result}")
                    result = {"error": faults[-1]}
                if isinstance(result, Mapping) and isinstance(result.get("confidence"), Real):
                    confidences.append(float(result["confidence"]))
                own = record if isinstance(record, dict) else {}
                rows.append(_joined(own, result, apart / str(len(rows) + 1)))
    for note in notes:
        warn(f"{source}: {note}")
    row_files = {target: _WRITERS[target.suffix[1:]](rows) for target in targets}
    side_files = {targets[0].with_suffix("") / file.name: file for file in apart.glob("*")}
    outputs.write({**row_files, **side_files})
    _report(faults, len(rows), source, targets[0])
    return confidences


def _results(model: Any, records: list[Record]) -> list[Any]:
    """Halves a batch until it has found the records that the model refuses."""
    try:
        results = list(model.predict(records)) if records else []
    except InputError as error:
        if len(records) == 1:
            return [error]
        half = len(records) // 2
        return _results(model, records[:half]) + _results(model, records[half:])
    if len(results) != len(records):
        raise BadRecord(f"the model gave {len(results):,} results for {len(records):,} records")
    return results


def _joined(record: Record, result: Any, stem: Path) -> Record:
    """A picture or an array of several dimensions gets a file, which the row names."""
    row = dict(record)
    for name, value in (result if isinstance(result, Mapping) else {"prediction": result}).items():
        if isinstance(value, Image.Image) or (isinstance(value, np.ndarray) and value.ndim > 1):
            value = _saved_apart(value, f"{stem}-{name}")
        while name in row:
            name = f"predicted_{name}"
        row[name] = value.tolist() if hasattr(value, "tolist") else value
    return row


def _saved_apart(value: Image.Image | np.ndarray, stem: str) -> str:
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(value, Image.Image):
        file = Path(f"{stem}.png")
        value.save(file)
    else:
        file = Path(f"{stem}.npy")
        np.save(file, value)
    return f"{file.parent.name}/{file.name}"


def _columns(rows: list[Record]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _csv(rows: list[Record]) -> bytes:
    columns = _columns(rows)
    lines = [list(columns), *zip(*columns.values(), strict=True)] if rows else []
    return as_csv_file("".join(map(csv_line, lines)))


def _json_lines(rows: list[Record]) -> bytes:
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: finite(own) for name, own in value.items()}
        if isinstance(value, list | tuple):
            return [finite(own) for own in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    lines = (json.dumps(finite(row), ensure_ascii=False, default=str) + "\n" for row in rows)
    return "".join(lines).encode(errors="backslashreplace")


def _parquet(rows: list[Record]) -> bytes:
    file = io.BytesIO()
    pq.write_table(pa.table({name: as_array(v) for name, v in _columns(rows).items()}), file)
    return file.getvalue()


_WRITERS = {"csv": _csv, "jsonl": _json_lines, "parquet": _parquet}
