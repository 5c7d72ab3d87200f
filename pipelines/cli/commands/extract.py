"""`trainwright extract`."""

import getpass
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ml.engine.base.errors import InputError, ProjectError
from ml.engine.project.state import State
from ml.engine.recipe.model_folder import load_folder
from ml.engine.serving.loading import locate_model
from ml.engine.serving.outputs import Outputs
from ml.engine.serving.predicting import Prediction, Reader
from ml.tables.files import documents
from ml.tables.files.combined import combine, combined_formats
from ml.tables.files.document_formats import BYTE_ORDER_MARK, NUMBERED, TEXT_FORMATS, as_one_text
from ml.tables.model import TableModel
from ml.tables.schema import Schema, load_schema
from pipelines.cli.commands.predict import predicting, summary
from pipelines.cli.console.terminal import Terminal, stdout_reserved

_STANDARD_OUTPUT = Path("-")


def extract_files(
    model: str,
    inputs: Sequence[Path],
    kinds: Sequence[str],
    out: Path,
    overwrite: bool,
    as_json: bool,
    schema_file: Path | None = None,
    **choices: Any,
) -> int:
    terminal = Terminal()
    kinds = list(dict.fromkeys(kind.lower() for kind in kinds))
    if is_piped := out == _STANDARD_OUTPUT:
        kinds = kinds or ["csv"]
        _require_one_text(inputs, kinds, as_json, has_schema=bool(schema_file))
    schema, targets = None, []
    if schema_file:
        with _as_a_mistake_of_use():
            schema, kinds = load_schema(schema_file), combined_formats(kinds)
            targets = [out / f"{schema_file.stem}.{kind}" for kind in kinds]
            for target in targets:  # now, and not after a thousand documents
                Outputs(out, overwrite).require_free(target)
    with stdout_reserved():
        folder = locate_model(model, State.from_environment(), partial(terminal.warn, "extract"))
        loaded = load_folder(folder)
    if not isinstance(loaded, TableModel):
        raise ProjectError(f"{model} is no table model, so it cannot extract tables")
    has_several = len(kinds) > 1 or not (schema or NUMBERED.keys().isdisjoint(kinds))
    ask = partial(_ask_password, terminal)
    reader = partial(documents.extract_files, loaded, name=model, ask=ask, schema=schema, **choices)
    with TemporaryDirectory() as scratch:
        piped = Path(scratch, f"piped.{kinds[0]}") if is_piped else None
        with predicting(terminal, "extract", model, out, overwrite, as_json, has_several) as run:
            if schema:
                files = {target: piped or Path(scratch, target.name) for target in targets}
                sources = _combine(run, reader, inputs, schema, list(files.values()))
                if sources and not piped:
                    Outputs(out, overwrite).write(files)
                    run.written = {source: list(map(str, targets)) for source in sources}
            elif piped:
                run.run_with(_diverted(reader, partial(_write_together, piped)), inputs, kinds)
            else:
                run.run_with(reader, inputs, kinds)
        if piped and piped.exists():
            _print_file(piped)
    if not (as_json or is_piped):
        print(summary(run, out))
    return int(bool(run.failed))


def _require_one_text(
    inputs: Sequence[Path], kinds: Sequence[str], as_json: bool, has_schema: bool
) -> None:
    allowed = ["csv"] if has_schema else TEXT_FORMATS
    if len(kinds) > 1 or kinds[0].replace("markdown", "md") not in allowed:
        raise ProjectError(f"--out - takes one --format of text: {', '.join(allowed)}")
    if not has_schema and (len(inputs) > 1 or inputs[0].is_dir()):
        raise ProjectError("--out - takes one document, unless --schema makes one table of many")
    if as_json:
        raise ProjectError("--out - and --json both write to standard output; choose one")


@contextmanager
def _as_a_mistake_of_use() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ProjectError(str(error)) from None


def _combine(
    run: Prediction, reader: Reader, inputs: Sequence[Path], schema: Schema, files: Sequence[Path]
) -> list[str]:
    """Returns the inputs that matched. Their rows wait on disk, beside the files."""
    sources: list[str] = []
    with files[0].with_name(".rows").open("w+b") as waiting:

        def keep(source: Path, contents: list[bytes]) -> None:
            waiting.writelines(contents)
            sources.append(str(source))

        run.run_with(_diverted(reader, keep), inputs, [])
        for file in files if sources else ():
            waiting.seek(0)
            combine(schema, zip(sources, waiting, strict=True), file)
    return sources


def _diverted(reader: Reader, take: Callable[[Path, list[bytes]], None]) -> Reader:
    """It gives each input's results to `take`, and none to be written."""

    def divert(source: Path, files_of: Callable[[], Any]) -> dict[Path, bytes]:
        take(source, list(filter(None, files_of().values())))
        return {}

    @contextmanager
    def read(*arguments: Any) -> Iterator[Mapping[Path, Any]]:
        with reader(*arguments) as work:
            yield {source: partial(divert, source, files_of) for source, files_of in work.items()}

    return read


def _write_together(file: Path, _: Path, contents: list[bytes]) -> None:
    file.write_bytes(as_one_text(contents))


def _print_file(file: Path) -> None:
    with file.open("rb") as opened:
        opened.seek(3 * (opened.read(3) == BYTE_ORDER_MARK))
        shutil.copyfileobj(opened, sys.stdout.buffer)
    sys.stdout.flush()


def _ask_password(terminal: Terminal, question: str) -> str | None:
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    terminal.clear()
    try:
        return getpass.getpass(f"{question}: ")
    except EOFError:
        return None
