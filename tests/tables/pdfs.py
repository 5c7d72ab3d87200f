"""Small PDFs for tests, written instruction by instruction. Places are points from the top left."""

import io

import pypdfium2

WIDTH, HEIGHT = 612, 792
PRICES = [
    ["Item", "Code", "Quantity", "Amount"],
    ["Office chair", "007", "8", "$5,292.16"],
    ["Oak table", "014", "1", "$1,500.98"],
    ["Desk lamp", "125", "80,000", "$60,000.00"],
    ["Discount", "300", "2", "(118.30)"],
    ["Paper", "412", "35", "$96.25"],
]
SENTENCES = [
    "The board met twice in the spring and agreed that the works on the north side should go on as",
    "planned, although the price of steel has risen. Several members asked whether the contractor",
    "could finish before the winter, and were told that this depends on the weather and permits.",
    "A full account will follow in the annual report, which is due to be printed early next year.",
]


def text(words, x, y, size=10, font="Plain", before=""):
    escaped = words.replace("\\", r"\\").replace("(", r"\(").replace(")", r"\)")
    return f"q BT {before} /{font} {size} Tf {x} {HEIGHT - y} Td ({escaped}) Tj ET Q\n"


def line(x0, y0, x1, y1):
    return f"0.6 w {x0} {HEIGHT - y0} m {x1} {HEIGHT - y1} l S\n"


def fill(x0, y0, x1, y1, grey=1):
    return f"q {grey} g {x0} {HEIGHT - y1} {x1 - x0} {y1 - y0} re f Q\n"


def prose(top, lines=4):
    return "".join(text(SENTENCES[n % 4], 72, top + 14 * n, 11) for n in range(lines))


def table(rows, top, left=72, width=115, height=20, ruled=True, **style):
    right, bottom = left + width * len(rows[0]), top + height * len(rows)
    drawn = [
        text(words, left + column * width + 5, top + number * height + 14, **style)
        for number, row in enumerate(rows)
        for column, words in enumerate(row)
        if words
    ]
    levels = range(top, bottom + 1, height) if ruled else (top, top + height, bottom)
    drawn += [line(left, y, right, y) for y in levels]
    drawn += [line(x, top, x, bottom) for x in range(left, right + 1, width) if ruled]
    return "".join(drawn)


def report(rows=PRICES, **style):
    """Its table's box is 72, 200, 532, 320."""
    caption = text("Table 1. What was bought in the first quarter of the year", 72, 190)
    note = text("Source: the purchasing department's own records", 72, 334, 8)
    return prose(90) + caption + table(rows, 200, **style) + note + prose(380, 12)


def turned(content):
    """On its side, on a sheet of the same shape."""
    return f"q 0 1 -1 0 {HEIGHT - 100} 60 cm\n{content}Q\n"


def pdf(*pages, keys="", size=(WIDTH, HEIGHT), catalog="", more=()):
    """Its font `Garbled` names each character as a later one, and `Cyrillic` has that script.

    `Swapped` takes 1 for 7 and 4 for 9. The layer `/Off` is off. `more` are objects from 900 on.
    """
    garbling = "1 beginbfrange <21> <7A> <0028> endbfrange"
    helvetica = "/Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding"
    cyrillic = "1 beginbfrange <61> <7A> <0430> endbfrange"
    fonts = (
        f"/Plain << {helvetica} >> /Garbled << {helvetica} /ToUnicode 3 0 R >> "
        f"/Cyrillic << {helvetica} /ToUnicode 4 0 R >> "
        f"/Swapped << {helvetica} /ToUnicode 898 0 R >> "
        "/Bold << /Type /Font /Subtype /Type1 /BaseFont /Helvetica-Bold >> "
        "/Slanted << /Type /Font /Subtype /Type1 /BaseFont /Times-Italic >>"
    )
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} "
        "/OCProperties << /OCGs [899 0 R] /D << /OFF [899 0 R] >> >> >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} "
        f"/MediaBox [0 {HEIGHT - size[1]} {size[0]} {HEIGHT}] >>",
        *(_stream(f"begincmap {mapping} endcmap") for mapping in (garbling, cyrillic)),
    ]
    for content in pages:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R {keys} "
            f"/Resources << /Font << {fonts} >> /Properties << /Off 899 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(_stream(content))
    objects += ["null"] * (897 - len(objects))
    objects.append(_stream("begincmap 2 beginbfchar <31> <0037> <34> <0039> endbfchar endcmap"))
    objects += ["<< /Type /OCG /Name (Draft) >>", *more]
    file, places = "%PDF-1.4\n", ""
    for number, body in enumerate(objects, 1):
        places += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    index = f"xref\n0 {count}\n0000000000 65535 f \n{places}"
    end = f"trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF\n"
    return (file + index + end).encode("cp1252")


def _stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def scan(document, kind, dpi=150, degrees=0):
    """A PDF's pages as pictures, in a file of that kind."""
    pages = [page.render(dpi / 72).to_pil() for page in pypdfium2.PdfDocument(document)]
    first, *others = (page.rotate(degrees, 3, fillcolor="white").convert("L") for page in pages)
    more = {"save_all": True, "append_images": others} if others else {}
    first.save(file := io.BytesIO(), kind, resolution=dpi, **more)
    return file.getvalue()


def texts(found):
    return [[cell.text for cell in found.cells if cell.row == row] for row in range(found.rows)]
