import pytest
from PIL import Image, ImageDraw, ImageFont

from ml.recipes.table.synthetic.fonts import font_file
from ml.tables.pixels.images import on_light_paper, text_height
from ml.tables.pixels.rules import ruled_grid
from ml.tables.pixels.strips import cut_strips

FONT = ImageFont.truetype(font_file(0, False), 14)
WIDTH, HEIGHT, MARGIN = 110, 40, 12
# Row, column, rowspan, colspan and text. The last two rows are empty.
FORM = [
    (0, 0, 1, 3, "Quarterly summary"),
    (1, 0, 2, 1, "Joint project"),
    *[(1, 1, 1, 1, "12.50"), (1, 2, 1, 1, ""), (2, 1, 1, 1, ""), (2, 2, 1, 1, "Pending")],
    *[(row, column, 1, 1, "") for row in (3, 4) for column in range(3)],
]


def draw(cells, rule=0, paper=255, ink=0):
    image = Image.new("L", (3 * WIDTH + 2 * MARGIN, 5 * HEIGHT + 2 * MARGIN), paper)
    pen = ImageDraw.Draw(image)
    for row, column, rowspan, colspan, text in cells:
        x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
        if rule is not None:
            pen.rectangle((x, y, x + colspan * WIDTH, y + rowspan * HEIGHT), outline=rule)
        pen.text((x + 6, y + 4), text, ink, FONT, spacing=2)
    return image


@pytest.mark.parametrize(
    "look",
    [{}, {"rule": 228}, {"rule": 70, "paper": 20, "ink": 230}],
    ids=["black", "too pale to be ink", "dark theme"],
)
@pytest.mark.parametrize("scale", [1, 3])
def test_rules_give_spans_and_empty_cells(look, scale):
    grey = on_light_paper(draw(FORM, **look))
    grey = grey.resize((grey.width * scale, grey.height * scale), Image.Resampling.BICUBIC)
    ruled = ruled_grid(grey, text_height(grey))
    assert [(c.row, c.column, c.rowspan, c.colspan) for c in ruled.table.cells] == sorted(
        cell[:4] for cell in FORM
    )
    assert ruled.ys / scale == pytest.approx([MARGIN + HEIGHT * n for n in range(6)], abs=4)


def test_a_table_without_rules_or_with_text_outside_them_has_no_ruled_grid():
    assert ruled_grid(draw(FORM, rule=None), 10) is None
    partly = draw(FORM[:6])
    assert ruled_grid(partly, 10) is not None
    ImageDraw.Draw(partly).text((20, 4 * HEIGHT), "Total 12.50", 0, FONT)
    assert ruled_grid(partly, 10) is None


def with_names_outside(names_at):
    image = Image.new("L", (4 * WIDTH + 2 * MARGIN, 5 * HEIGHT + 2 * MARGIN), 255)
    pen = ImageDraw.Draw(image)
    for row, top in enumerate([0, HEIGHT, 2 * HEIGHT, 3.5 * HEIGHT]):
        pen.text((MARGIN, MARGIN + top + names_at), f"Region {row}", 0, FONT)
        for column in (1, 2, 3):
            x, y = MARGIN + column * WIDTH, MARGIN + top
            pen.rectangle((x, y, x + WIDTH, y + HEIGHT), outline=0)
            pen.text((x + 6, y + 12), "12", 0, FONT)
    return image


def test_row_names_beside_the_frame_and_totals_in_their_own_belong_to_the_grid():
    ruled = ruled_grid(with_names_outside(names_at=12), 10)
    assert (ruled.table.rows, ruled.table.columns, len(ruled.table.cells)) == (4, 4, 16)
    assert ruled.xs == pytest.approx([MARGIN + WIDTH * n for n in range(5)], abs=4)


def test_text_beside_the_frame_that_its_rules_would_cut_is_no_column():
    assert ruled_grid(with_names_outside(names_at=HEIGHT - 9), 10) is None


def test_only_a_line_between_texts_shows_that_rules_are_missing():
    cells = [(r, c, 1, 1, "10\n20" if r else "10") for r in range(2) for c in range(3)]
    ruled = ruled_grid(draw(cells), 10)
    assert ruled.parts_text(0, MARGIN + HEIGHT + 20)
    assert not ruled.parts_text(0, MARGIN + 20)
    assert not ruled.parts_text(1, MARGIN + 70)


@pytest.mark.parametrize(("fill", "ink"), [(140, 255), (140, 0), (30, 255), (90, 0), (230, 0)])
def test_text_on_any_fill_gives_the_same_strip(fill, ink):
    def strip(fill, ink):
        image = Image.new("L", (120, 28), fill)
        ImageDraw.Draw(image).text((10, 5), "1,500.98", ink, FONT)
        return cut_strips(image, 10, [(0, 0, 120, 28)], closely=True)[0]

    assert strip(fill, ink).text_box == pytest.approx(strip(255, 0).text_box, abs=1)
    assert strip(fill, ink).pixels.mean() == pytest.approx(strip(255, 0).pixels.mean(), rel=0.2)
