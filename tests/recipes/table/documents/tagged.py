"""Tagged PDFs for tests, with the faults of real writers. Places are points from the top left."""

import random

from tests.tables.pdfs import HEIGHT, WIDTH, line, text

LEFT, UP = "<", "^"
"""A slot that belongs to the cell at its left, or to the one above."""
SALES = [
    ["Region", "Sales", LEFT, "Share"],
    [UP, "Spring", "Autumn", UP],
    ["North", "1,200", "1,350", "41%"],
    ["South", "", "980", "30%"],
    ["West", "870", "910", "29%"],
]


def paragraph(top, seed=0, lines=5):
    """A tag is its kind, its attributes and its children. Text is drawn, and None is not tagged."""
    rng = random.Random(seed)
    words = [["".join(rng.choices("aeilnorst", k=6)) for _ in range(12)] for _ in range(lines)]
    return "P", "", [text(" ".join(own), 72, top + 14 * n) for n, own in enumerate(words)]


def table(rows, top=200, ruled=True, ragged=False, untagged_rows=0, width=110, bold_rows=1):
    """With `ragged`, its tags have no spans and no empty cells."""
    tags, rules = [], []
    for y, row in enumerate(rows):
        cells = []
        for x, words in enumerate(row):
            if words in (LEFT, UP):
                continue
            across = next((n for n, own in enumerate(row[x + 1 :], 1) if own != LEFT), len(row) - x)
            down = next((n for n, r in enumerate(rows[y + 1 :], 1) if r[x] != UP), len(rows) - y)
            x0, y0 = 72 + x * width, top + 20 * y
            x1, y1 = x0 + across * width, y0 + 20 * down
            if ruled:
                rules += [line(x0, at, x1, at) for at in (y0, y1)]
                rules += [line(at, y0, at, y1) for at in (x0, x1)]
            start = (x0 + x1) / 2 - 2.5 * len(words) if x else x0 + 5
            font = "Bold" if y < bold_rows else "Plain"
            drawn = [text(words, start, y0 + 14, font=font)] if words else []
            spans = "" if ragged else f"/A << /O /Table /ColSpan {across} /RowSpan {down} >>"
            if y < untagged_rows:
                rules += drawn
            elif words or not ragged:
                cells.append(("TH" if y == 0 else "TD", spans, drawn))
        tags += [("TR", "", cells)] if cells else []
    return "Table", "", [*tags, (None, "", rules)]


def untagged(*drawn):
    return None, "", list(drawn)


def tagged_pdf(*pages):
    """Each page is a list of tags."""
    objects = dict.fromkeys((1, 2, 3), "")

    def add(body=""):
        objects[len(objects) + 1] = body
        return len(objects)

    def write(tag, parent, page, content, owners):
        kind, attributes, children = tag
        if kind is None:
            content += children
            return ""
        number, kids = add(), []
        for child in children:
            if isinstance(child, str):
                content.append(f"/{kind} << /MCID {len(owners)} >> BDC {child} EMC\n")
                kids.append(str(len(owners)))
                owners.append(f"{number} 0 R")
            else:
                kids.append(write(child, number, page, content, owners))
        objects[number] = (
            f"<< /S /{kind} /P {parent} 0 R /Pg {page} 0 R {attributes} /K [{' '.join(kids)}] >>"
        )
        return f"{number} 0 R"

    font = "<< /Type /Font /Subtype /Type1 /Encoding /WinAnsiEncoding /BaseFont /Helvetica{} >>"
    fonts = f"/Plain {font.format('')} /Bold {font.format('-Bold')}"
    kids, roots, parents = [], [], []
    for place, tags in enumerate(pages):
        page, content, owners = add(), [], []
        roots += [write(tag, 3, page, content, owners) for tag in tags]
        drawn = "".join(content)
        stream = add(f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream")
        objects[page] = (
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {WIDTH} {HEIGHT}] /StructParents {place} "
            f"/Resources << /Font << {fonts} >> >> /Contents {stream} 0 R >>"
        )
        kids.append(f"{page} 0 R")
        parents.append(f"{place} [{' '.join(owners)}]")
    objects[1] = (
        "<< /Type /Catalog /Pages 2 0 R /StructTreeRoot 3 0 R /MarkInfo << /Marked true >> >>"
    )
    objects[2] = f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(kids)} >>"
    tree = f"/ParentTree << /Nums [{' '.join(parents)}] >>"
    objects[3] = f"<< /Type /StructTreeRoot /K [{' '.join(roots)}] {tree} >>"
    file, places = "%PDF-1.7\n", ""
    for number, body in objects.items():
        places += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    index = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{places}"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF\n"
    return (file + index + end).encode("cp1252")


def slots(found):
    """A table as the rows that `table` takes."""
    rows = [[""] * found.columns for _ in range(found.rows)]
    for cell in found.cells:
        for y in range(cell.rowspan):
            own = [UP if y else cell.text] + [UP if y else LEFT] * (cell.colspan - 1)
            rows[cell.row + y][cell.column : cell.column + cell.colspan] = own
    return rows
