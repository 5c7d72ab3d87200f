"""Word files, decks, web pages and workbooks as tagged PDFs, by LibreOffice or Chromium.

A document is only laid out. Before a program sees it, it loses all that points outside it, and
the program is also told to follow no link and to run no macro or script.
"""

import html
import io
import os
import re
import shutil
import signal
import subprocess
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from lxml import etree

from ml.engine import InputError
from ml.reading.parsing import BadRecord, decode_text
from ml.recipes.table.formats.grids import take_rows
from ml.recipes.table.formats.workbook import parse_sheets
from ml.tables.table import Table

SECONDS = 100
"""Less than a worker may take without a sign of life."""
_MOST_UNPACKED = 500_000_000  # bytes
_PROGRAMS = {
    "LibreOffice": ("soffice", "libreoffice"),
    "Chromium": ("chromium", "chromium-browser", "google-chrome"),
}
_NEEDS = {
    ".docx": ("LibreOffice", "libreoffice-writer"),
    ".pptx": ("LibreOffice", "libreoffice-impress"),
    **dict.fromkeys((".html", ".htm", ".xlsx"), ("Chromium", "chromium")),
}
_FILTERS = {
    ".docx": ("MS Word 2007 XML", "writer_pdf_Export"),
    ".pptx": ("Impress MS PowerPoint 2007 XML", "impress_pdf_Export"),
}
_OFFICE_SETTINGS = {
    "Common/Security/Scripting": {
        "DisableMacrosExecution": "true",
        "BlockUntrustedRefererLinks": "true",
    },
    "Common/Filter/PDF/Export": {"UseTaggedPDF": "true", "ExportFormFields": "false"},
}
_INCLUDING = re.compile(r"\s*(INCLUDE\w*|IMPORT|LINK|DDE\w*|DATABASE)\b", re.IGNORECASE)
_POLICY = (
    '<!DOCTYPE html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="'
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:\">"
    "<style>* { print-color-adjust: exact }</style>"
)
_SHEET_STYLE = (
    "<style>@page {{ size: {width}in 11in }} body {{ font: 10pt sans-serif }} "
    "table {{ border-collapse: collapse }} thead {{ font-weight: bold }} "
    "h3 {{ break-before: page }} "
    "td {{ border: 1px solid #888; padding: 2px 5px }}</style>"
)


def require_programs(names: Iterable[str]) -> None:
    """Before any work, since a step that went without some documents would be kept."""
    for suffix, name in {Path(name).suffix.lower(): name for name in names}.items():
        if suffix in _NEEDS and not _program(suffix):
            program, package = _NEEDS[suffix]
            raise InputError(
                f"{name} needs {program}, which is not on the PATH. Install it, as with "
                f"`apt install {package}`, or export such files as tagged PDFs"
            )


def as_pdf(data: bytes, suffix: str) -> bytes:
    """Raises `BadRecord`, or an `OSError` where the fault may be the machine's."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        command = (_for_office if suffix in _FILTERS else _for_chromium)(data, suffix, folder)
        _run([str(_program(suffix)), *command], folder)
        if not (folder / "document.pdf").exists():
            program, package = _NEEDS[suffix]
            raise ChildProcessError(
                f"{program} cannot open it: it is damaged, or {package} is missing"
            )
        return (folder / "document.pdf").read_bytes()


def _program(suffix: str) -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS[_NEEDS[suffix][0]])), None)


def _for_office(data: bytes, suffix: str, folder: Path) -> list[str]:
    _write_without_links(data, folder / f"document{suffix}")
    items = "".join(
        f'<item oor:path="/org.openoffice.Office.{path}"><prop oor:name="{name}">'
        f"<value>{value}</value></prop></item>"
        for path, values in _OFFICE_SETTINGS.items()
        for name, value in values.items()
    )
    (folder / "profile/user").mkdir(parents=True)
    (folder / "profile/user/registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    )
    reader, writer = _FILTERS[suffix]
    return [
        f"-env:UserInstallation={(folder / 'profile').as_uri()}",
        *("--headless", "--norestore", f"--infilter={reader}"),
        *("--convert-to", f"pdf:{writer}", f"document{suffix}"),
    ]


def _write_without_links(data: bytes, file: Path) -> None:
    """Without macros and embedded documents too. The page shows those by their pictures."""
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as given, zipfile.ZipFile(file, "w") as kept:
            if sum(part.file_size for part in given.infolist()) > _MOST_UNPACKED:
                raise BadRecord(f"it unpacks to more than the limit of {_MOST_UNPACKED:,} bytes")
            for name in dict.fromkeys(given.namelist()):
                content = given.read(name)
                if name.lower().endswith((".xml", ".rels", ".vml")) and content.strip():
                    content = _without_links(etree.fromstring(content, parser))
                elif not re.search(r"/(media|fonts)/", name):
                    continue
                kept.writestr(name, content)
    except BadRecord:
        raise
    except Exception:  # a damaged archive raises many kinds
        raise BadRecord("it is no Office file, or is torn, or has a password") from None


def _without_links(root: etree._Element) -> bytes:
    for element in root.iter(etree.Element):
        if element.get("TargetMode", "").lower() == "external":
            element.set("Target", "")
        for name, value in element.items():
            own = etree.QName(name).localname
            if own in ("src", "href") or (own == "instr" and _INCLUDING.match(value)):
                element.set(name, "")
        if element.tag.endswith("}instrText") and "PAGE" not in (element.text or "").split():
            element.text = ""  # the field keeps the result that was saved
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8")


def _for_chromium(data: bytes, suffix: str, folder: Path) -> list[str]:
    text = _as_web_page(data) if suffix == ".xlsx" else decode_text(data, set())
    # The policy stops neither a `meta` that leaves the page, nor a `link` that only connects.
    text = re.sub(r"<(meta|link|iframe|frame)(?=[\s/>])", "<wbr", text, flags=re.IGNORECASE)
    (folder / "document.html").write_text(_POLICY + text, "utf-8")
    return [
        *("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--no-pdf-header-footer"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"),
        *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it refuses to have one as root
        *(f"--user-data-dir={folder / 'profile'}", f"--print-to-pdf={folder / 'document.pdf'}"),
        (folder / "document.html").as_uri(),
    ]


def _as_web_page(workbook: bytes) -> str:
    sheets = parse_sheets(workbook, set())
    inches = max(8.5, *(min(40, table.columns) for table in sheets.values()))
    parts = (f"<h3>{html.escape(s.title)}</h3>{_as_section(own)}" for s, own in sheets.items())
    return _SHEET_STYLE.format(width=inches) + "".join(parts)


def _as_section(sheet: Table) -> str:
    """Rows with one text, above or below all others, are its title and its notes."""
    filled = [cell for cell in sheet.cells if cell.text]
    rows = [one.row for one, other in pairwise(filled) if one.row == other.row] or [0]
    body = range(rows[0], rows[-1] + 1)
    above, below = (
        "".join(f"<p>{html.escape(cell.text)}</p>" for cell in filled if cell.row in part)
        for part in (range(body.start), range(body.stop, sheet.rows))
    )
    return above + take_rows(sheet, list(body)).to_html() + below


def _run(command: list[str], folder: Path) -> None:
    """With the folder for its home, and none of the caller's secrets or proxies."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
    process = subprocess.Popen(
        command,
        cwd=folder,
        env={**kept, "HOME": str(folder), "TMPDIR": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        process.wait(SECONDS)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"converting it takes longer than the limit of {SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):  # with all that it has started
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
