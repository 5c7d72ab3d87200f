"""A worker's side for table models: what `trainwright extract` would write, as a reply."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.errors import InputError
from ml.tables.choices import Choices
from ml.tables.extract import extract
from ml.tables.files.combined import ROWS, combine, combined_formats
from ml.tables.files.document_formats import TEXT_FORMATS, as_one_text
from ml.tables.files.documents import known_formats, read_document
from ml.tables.files.workers import OnPage
from ml.tables.model import TableModel
from ml.tables.pages.document import open_document
from ml.tables.pages.pdf import WrongPassword
from ml.tables.schema import Schema, load_schema
from pipelines.serving.messages import Extract, Reply

_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "md": "text/markdown",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
}
_LONGEST_HEADER = 2_000  # characters; a proxy refuses a reply with much more


def answer(
    model: TableModel, name: str, version: int | None, task: Extract, on_page: OnPage
) -> Reply:
    """Raises `InputError` or `BadRecord`."""
    flags = task.flags
    schema = None if task.schema is None else _schema(task.schema)
    kinds = combined_formats(flags.format) if schema else known_formats(flags.format or ["json"])
    kinds = list(dict.fromkeys(kinds))
    try:
        choices = Choices(
            flags.pages,
            not flags.no_join,
            flags.text,  # type: ignore[arg-type]
            task.password,
            flags.title,
            flags.area,
        )
        document, device = (task.document, choices.password), model.recogniser.best_device()
        files, warnings, _ = read_document(
            model, device, name, schema or kinds, choices, document, on_page
        )
    except WrongPassword as error:
        raise InputError(f"{error}. Give it in the form field `password`") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if schema:
        files = _combined(schema, task.name, files[f".{ROWS}"], kinds)
    if not files:
        raise InputError("; ".join(warnings))
    if ".json" in files:
        files[".json"] = json.dumps(json.loads(files[".json"]) | {"version": version}).encode()
    kind, content = _as_one_file(files, kinds)
    headers = {"Trainwright-Version": json.dumps(version)}
    if warnings:
        headers["Trainwright-Warnings"] = _as_header(list(map(str, warnings)))
    if kind != "json":
        headers["Content-Disposition"] = f'attachment; filename="tables.{kind}"'
    return Reply(content, 200, _MEDIA_TYPES[kind], headers)


def try_on_a_page(model: TableModel) -> None:
    """Each network opens on first use, so a damaged one shows only now."""
    rows = [("Item", "Count", "Price"), *((f"Part {n}", 3 * n, f"{n}.50") for n in range(1, 5))]
    words = "".join(
        f"BT /F 10 Tf {30 + 80 * x} {120 - 18 * y} Td ({text}) Tj ET\n"
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
    )
    pdf = (
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n"
        "2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        "3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 260 160]/Contents 4 0 R"
        "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n"
        f"4 0 obj <</Length {len(words)}>> stream\n{words}endstream endobj\n"
        "trailer <</Root 1 0 R>>\n"
    ).encode()
    model.to(model.recogniser.best_device())
    with open_document(pdf) as document:
        page = document.page(1)
        model.predict(picture := page.render(2, page.window(2)))
    model.detector.find(picture)
    picture.save(scan := io.BytesIO(), "PNG")
    for source in (pdf, scan.getvalue()):
        extract(source, model.detector, model.recogniser, Choices(), lambda _: None)


def _schema(text: bytes) -> Schema:
    """From a file of our own, whose name is then all that a message shows."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("schema").write_bytes(text)
        return load_schema(Path("schema"))


def _combined(schema: Schema, source: str, share: bytes, kinds: Sequence[str]) -> dict[str, bytes]:
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"tables.{kind}") for kind in kinds]
        for file in files:
            combine(schema, [(source, share)], file)
        return {file.suffix: file.read_bytes() for file in files}


def _as_one_file(files: Mapping[str, bytes], kinds: Sequence[str]) -> tuple[str, bytes]:
    """Its kind follows from the request alone, however many tables there are."""
    if len(kinds) == 1 and kinds[0] in TEXT_FORMATS:
        return kinds[0], as_one_text(files.values())
    if len(kinds) == 1 and (whole := files.get(f".{kinds[0]}")):
        return kinds[0], whole
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for ending, content in files.items():
            archive.writestr(f"tables{ending}", content)
    return "zip", file.getvalue()


def _as_header(warnings: Sequence[str]) -> str:
    """A list in JSON, which is ASCII and has no line breaks."""
    kept: list[str] = []
    for warning in warnings:
        if len(json.dumps([*kept, warning])) > _LONGEST_HEADER:
            return json.dumps([*kept, f"and {len(warnings) - len(kept):,} more"])
        kept.append(warning)
    return json.dumps(kept)
