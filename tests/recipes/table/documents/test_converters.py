"""Real LibreOffice and Chromium, on files that ask for a local file and for a loopback server."""

import io
import shutil
import socket
import zipfile
from pathlib import Path

import openpyxl
import pypdfium2
import pytest
from PIL import Image

from ml.engine import InputError
from ml.reading.parsing import BadRecord
from ml.recipes.table.documents import converters
from ml.recipes.table.documents.document import ReadPage, read_document
from ml.tables.table import Table
from tests.recipes.table.documents.tagged import LEFT, SALES, UP, slots
from tests.tables.pdfs import PRICES

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
needs_office = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
SCHEMAS = "http://schemas.openxmlformats.org"
KINDS = f"{SCHEMAS}/officeDocument/2006/relationships"
OFFICE = "application/vnd.openxmlformats-officedocument"


@pytest.fixture
def bait():
    """The addresses of a red picture, a text and a server, none of which may be asked for."""
    Image.new("RGB", (50, 50), "red").save("red.png")
    Path("secret.html").write_text("<p>SECRET</p>")
    with socket.create_server(("127.0.0.1", 0)) as server:
        files = [Path(name).resolve().as_uri() for name in ("red.png", "secret.html")]
        yield *files, f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def tables_in(data, suffix):
    document = read_document(data, suffix, lambda *_: None)
    for page in pypdfium2.PdfDocument(document.converted):
        assert "SECRET" not in page.get_textpage().get_text_range()
        assert (255, 0, 0) not in dict(map(reversed, page.render().to_pil().getcolors(10**6)))
    pages = [ReadPage(*page) for page in document.pages]
    return [slots(Table.from_json(label)) for page in pages for _, label in page.crops]


def package(main, kind, parts):
    parts["_rels/.rels"] = relations([("officeDocument", main, "Internal")])
    types = "".join(
        f'<Override PartName="/{n}" ContentType="{OFFICE}.{k}+xml"/>' for n, k in kind.items()
    )
    parts["[Content_Types].xml"] = (
        f'<Types xmlns="{SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def relations(targets):
    own = "".join(
        f'<Relationship Id="r{n}" Type="{KINDS}/{kind}" Target="{target}" TargetMode="{mode}"/>'
        for n, (kind, target, mode) in enumerate(targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{own}</Relationships>'


def linked_picture(prefix, number):
    size = '<a:xfrm><a:off x="0" y="0"/><a:ext cx="400000" cy="400000"/></a:xfrm>'
    return (
        f'<{prefix}:pic><{prefix}:nvPicPr><{prefix}:cNvPr id="{number + 5}" name="p"/>'
        f'<{prefix}:cNvPicPr/></{prefix}:nvPicPr><{prefix}:blipFill><a:blip r:link="r{number}"/>'
        f"<a:stretch><a:fillRect/></a:stretch></{prefix}:blipFill><{prefix}:spPr>{size}"
        f'<a:prstGeom prst="rect"/></{prefix}:spPr></{prefix}:pic>'
    )


def docx(rows, picture, text, server):
    def cell(y, x):
        span = 1 + (rows[y][x + 1 : x + 2] == [LEFT])
        merge = "continue" if rows[y][x] == UP else "restart"
        return (
            f'<w:tc><w:tcPr><w:gridSpan w:val="{span}"/><w:vMerge w:val="{merge}"/></w:tcPr>'
            f"<w:p><w:r><w:t>{rows[y][x].strip(UP)}</w:t></w:r></w:p></w:tc>"
        )

    sides = ("top", "left", "bottom", "right", "insideH", "insideV")
    borders = "".join(f'<w:{side} w:val="single" w:sz="4"/>' for side in sides)
    body = f"<w:tbl><w:tblPr><w:tblBorders>{borders}</w:tblBorders></w:tblPr><w:tblGrid>"
    body += '<w:gridCol w:w="2000"/>' * len(rows[0]) + "</w:tblGrid>"
    for y, row in enumerate(rows):
        body += f"<w:tr>{''.join(cell(y, x) for x, own in enumerate(row) if own != LEFT)}</w:tr>"
    body += "</w:tbl><w:p/><w:p/>"
    for number, address in enumerate((picture, server)):
        body += (
            '<w:p><w:r><w:drawing><wp:inline><wp:extent cx="400000" cy="400000"/><a:graphic>'
            f'<a:graphicData uri="{SCHEMAS}/drawingml/2006/picture">{linked_picture("pic", number)}'
            "</a:graphicData></a:graphic></wp:inline></w:drawing></w:r></w:p>"
            f"<w:p><w:fldSimple w:instr='INCLUDEPICTURE \"{address}\" \\d'/></w:p>"
        )
    body += f"<w:p><w:fldSimple w:instr='INCLUDETEXT \"{text}\"'/></w:p><w:altChunk r:id='r2'/>"
    spaces = (
        f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{KINDS}" '
        f'xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:pic="{SCHEMAS}/drawingml/2006/picture" '
        f'xmlns:wp="{SCHEMAS}/drawingml/2006/wordprocessingDrawing"'
    )
    links = [("image", picture), ("image", server), ("aFChunk", text)]
    parts = {
        "word/document.xml": f"<w:document {spaces}><w:body>{body}</w:body></w:document>",
        "word/_rels/document.xml.rels": relations([(*link, "External") for link in links]),
    }
    return package(
        "word/document.xml", {"word/document.xml": "wordprocessingml.document.main"}, parts
    )


def pptx(rows, picture, server):
    black = '<a:solidFill><a:srgbClr val="000000"/></a:solidFill>'
    borders = "".join(f'<a:ln{side} w="12700">{black}</a:ln{side}>' for side in "LRTB")
    grid = "<a:tblGrid>" + '<a:gridCol w="1800000"/>' * len(rows[0]) + "</a:tblGrid>"
    for row in rows:
        cells = (
            f"<a:tc><a:txBody><a:bodyPr/><a:p><a:r><a:t>{words}</a:t></a:r></a:p></a:txBody>"
            f"<a:tcPr>{borders}</a:tcPr></a:tc>"
            for words in row
        )
        grid += f'<a:tr h="450000">{"".join(cells)}</a:tr>'
    frame = (
        '<p:graphicFrame><p:nvGraphicFramePr><p:cNvPr id="2" name="t"/></p:nvGraphicFramePr>'
        '<p:xfrm><a:off x="900000" y="1500000"/><a:ext cx="7200000" cy="2700000"/></p:xfrm>'
        f'<a:graphic><a:graphicData uri="{SCHEMAS}/drawingml/2006/table"><a:tbl>{grid}</a:tbl>'
        "</a:graphicData></a:graphic></p:graphicFrame>"
    )
    spaces = (
        f'xmlns:p="{SCHEMAS}/presentationml/2006/main" xmlns:r="{KINDS}" '
        f'xmlns:a="{SCHEMAS}/drawingml/2006/main"'
    )
    pictures = linked_picture("p", 0) + linked_picture("p", 1)
    shapes = f"<p:cSld><p:spTree>{frame}{pictures}</p:spTree></p:cSld>"
    parts = {
        "ppt/presentation.xml": f"<p:presentation {spaces}><p:sldIdLst>"
        '<p:sldId id="256" r:id="r0"/>'
        '</p:sldIdLst><p:sldSz cx="9144000" cy="6858000"/></p:presentation>',
        "ppt/_rels/presentation.xml.rels": relations([("slide", "slides/slide1.xml", "Internal")]),
        "ppt/slides/slide1.xml": f"<p:sld {spaces}>{shapes}</p:sld>",
        "ppt/slides/_rels/slide1.xml.rels": relations(
            [("image", address, "External") for address in (picture, server)]
        ),
    }
    kinds = {
        "ppt/presentation.xml": "presentationml.presentation.main",
        "ppt/slides/slide1.xml": "presentationml.slide",
    }
    return package("ppt/presentation.xml", kinds, parts)


@needs_office
@pytest.mark.slow
def test_a_word_file_gives_its_table_and_follows_no_link(bait):
    assert tables_in(docx(SALES, *bait), ".docx") == [SALES]


@needs_office
@pytest.mark.slow
def test_a_deck_gives_its_table_and_follows_no_link(bait):
    assert tables_in(pptx(PRICES, bait[0], bait[2]), ".pptx") == [PRICES]


@needs_chromium
@pytest.mark.slow
def test_a_web_page_gives_its_table_and_follows_no_link(bait):
    picture, text, server = bait
    rows = "".join(f"<tr>{''.join(f'<td>{own}' for own in row)}" for row in SALES[2:])
    page = f"""<meta charset="windows-1252"><meta http-equiv="refresh" content="0; url={text}">
    <link rel="preconnect" href="{server}"><link rel="stylesheet" href="{server}">
    <style>@import "{server}"; h1 {{ background: url({picture}) }} td, th {{ padding: 6px }}</style>
    <h1>Régions</h1><table border=1 style="border-collapse: collapse"><tr><th rowspan=2>Région
    <th colspan=2>Sales<th rowspan=2>Share<tr><th>Spring<th>Autumn{rows}</table><br><br>
    <img src="{picture}"><img src="{server}"><iframe src="{text}"></iframe>
    <object data="{text}"></object><script>document.write("SECRET"); fetch("{server}")</script>"""
    assert tables_in(page.encode("cp1252"), ".html") == [[["Région", *SALES[0][1:]], *SALES[1:]]]


@needs_chromium
@pytest.mark.slow
def test_each_sheet_of_a_workbook_gives_its_table_without_its_title():
    book = openpyxl.Workbook()
    for sheet, rows in ((book.active, PRICES), (book.create_sheet(), [["Bought"], *PRICES[:4]])):
        for row in rows:
            sheet.append(row)
    sheet.merge_cells("A1:D1")
    book.save(file := io.BytesIO())
    assert tables_in(file.getvalue(), ".xlsx") == [PRICES, PRICES[:4]]


@needs_chromium
def test_a_conversion_has_a_time_limit(monkeypatch):
    monkeypatch.setattr(converters, "SECONDS", 0.01)
    with pytest.raises(TimeoutError, match="longer than the limit"):
        converters.as_pdf(b"<p>A page", ".html")


def test_a_file_that_is_no_word_file_is_not_given_to_the_program():
    with pytest.raises(BadRecord, match="no Office file"):
        converters.as_pdf(b"<p>A page", ".docx")


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    converters.require_programs(["a.pdf"])
    with pytest.raises(InputError, match=r"b\.DOCX needs LibreOffice.*libreoffice-writer"):
        converters.require_programs(["a.pdf", "b.DOCX"])
