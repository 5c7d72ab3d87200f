"""The model that comes with the package, on pictures that are drawn here."""

import json
from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from ml.nn.saved import load_settings
from ml.recipes.table.grid.presets import cpu
from ml.recipes.table.grid.settings import CellSettings, StructureSettings
from ml.recipes.table.synthetic.fonts import font_file
from ml.recipes.table.synthetic.prose import Typesetter
from ml.tables.cells import Word
from ml.tables.networks import READY
from tests.support import ROOT, open_project, write_project

FONT = ImageFont.truetype(font_file(0, False), 15)
ROWS = [
    ["Item", "Quantity", "Price", "Total"],
    ["Office chair", "8", "$661.52", "$5,292.16"],
    ["Café table", "1", "€1,500.98", "€1,500.98"],
    ["Modern lamp", "80,000", "£0.75", "£60,000.00"],
    ["Shipping", "", "", "(118.30)"],
]
WIDTH, HEIGHT, MARGIN = 130, 32, 14


def draw(rows, ruled=True):
    size = len(rows[0]) * WIDTH + 2 * MARGIN, len(rows) * HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(image)
    for row, column in np.ndindex(len(rows), len(rows[0])):
        x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
        if ruled:
            pen.rectangle((x, y, x + WIDTH, y + HEIGHT), outline="black")
        elif row == 0:
            pen.line((x, y + HEIGHT, x + WIDTH, y + HEIGHT), "black")
        pen.text((x + 8, y + 7), rows[row][column], "black", FONT)
    return image


def texts(table):
    return [[cell.text for cell in table.cells if cell.row == row] for row in range(table.rows)]


def test_it_is_small_and_the_project_that_made_it_has_its_sizes(tmp_path):
    assert sum(file.stat().st_size for file in READY.rglob("*")) < 15_000_000
    sources = 'sources.tables=[{"synthetic": 9}]'
    last_trained_by = {"structure": "ready", "cell": "ready_documents"}
    for part, kind in (("structure", StructureSettings), ("cell", CellSettings)):
        project = ROOT / f"configs/{last_trained_by[part]}.yaml"
        steps = open_project(project, sources, f"sources.documents.path={tmp_path}").configs
        saved = load_settings(READY / part, kind)
        assert saved == steps[part].model_copy(update={"train": saved.train})
        sizes = {"encoder", "hidden", "width", "depth"}
        assert kind(**cpu("ready")["steps"][part]).model_dump(include=sizes) == saved.model_dump(
            include=sizes
        )


@pytest.mark.parametrize("ruled", [True, False])
def test_it_reads_money_exactly_and_is_sure_of_it(ready, ruled):
    table = ready.predict(draw(ROWS, ruled))
    assert (texts(table), table.header_rows, table.warnings) == (ROWS, 1, ())
    assert min(cell.confidence for cell in table.cells if cell.column == 3) > 0.8


@pytest.mark.parametrize("degrees", [90, 180, 270, 10, -7, 94])
def test_a_turned_table_reads_as_upright_with_boxes_in_the_given_image(ready, degrees):
    image = draw(ROWS, ruled=False).rotate(
        degrees, Image.Resampling.BICUBIC, True, fillcolor="white"
    )
    table = ready.predict(image)
    assert (texts(table), table.warnings) == (ROWS, ())
    assert all(
        image.convert("L").crop(c.text_box).getextrema()[0] < 128 for c in table.cells if c.text
    )


def test_words_follow_a_sideways_table(ready):
    image = draw(ROWS).rotate(90, expand=True)
    words = [
        Word(cell.text[::-1], cell.text_box) for cell in ready.predict(image).cells if cell.text
    ]
    table = ready.predict(image, [{"text": word.text, "bbox": word.box} for word in words])
    assert texts(table) == [[text[::-1] for text in row] for row in ROWS]


def test_a_dark_theme_reads_as_a_light_one(ready):
    assert texts(ready.predict(ImageOps.invert(draw(ROWS, ruled=False)))) == ROWS


def test_a_ruled_form_keeps_its_empty_rows_and_cells(ready):
    form = [ROWS[0], ROWS[1], [""] * 4, ["", "", "Open", ""], [""] * 4, [""] * 4]
    assert texts(ready.predict(draw(form))) == form


def test_dot_leaders_are_no_text_and_a_currency_sign_stays_with_its_amount(ready):
    labels, amounts = ["Net sales", "Cost of goods", "Other income"], ["12,408", "7,915", "362"]
    image = Image.new("L", (470, 125), 255)
    pen = ImageDraw.Draw(image)
    for right, year in ((340, "2024"), (450, "2023")):
        pen.text((right - 40, 8), year, 0, FONT, "ma")
        pen.line((right - 80, 28, right, 28), 0)
        for row, amount in enumerate(amounts):
            pen.text((right - 80, 36 + 26 * row), "$", 0, FONT)
            pen.text((right, 36 + 26 * row), amount, 0, FONT, "ra")
    for row, label in enumerate(labels):
        dots = int((230 - FONT.getlength(label)) / FONT.getlength(" ."))
        pen.text((10, 36 + 26 * row), label + " ." * dots, 0, FONT)
    body = [[label, f"$ {n}", f"$ {n}"] for label, n in zip(labels, amounts, strict=True)]
    assert texts(ready.predict(image)) == [["", "2024", "2023"], *body]


@pytest.mark.parametrize("degrees", [90, 270])
def test_headings_on_their_side_are_read(ready, degrees):
    body = draw([[""] * 4, *ROWS[1:]])
    image = Image.new("RGB", (body.width, body.height + 70), "white")
    image.paste(body.crop((0, MARGIN + HEIGHT, *body.size)), (0, MARGIN + HEIGHT + 70))
    for column, heading in enumerate(ROWS[0]):
        x = MARGIN + column * WIDTH
        label = Image.new("RGB", (85, 22), "white")
        ImageDraw.Draw(label).text((2, 2), heading, "black", FONT)
        image.paste(label.rotate(degrees, expand=True), (x + 50, MARGIN + 8))
        ImageDraw.Draw(image).rectangle(
            (x, MARGIN, x + WIDTH, MARGIN + HEIGHT + 70), outline="black"
        )
    assert texts(ready.predict(image)) == ROWS


def prose():
    return Image.fromarray(255 - Typesetter(Random(1)).block(548, 300)).convert("RGB")


def page():
    return Image.fromarray(np.vstack([prose(), draw(ROWS), prose()]))


def photo():
    rng = np.random.default_rng(0)
    layers = [ndimage.gaussian_filter(rng.normal(size=(300, 400)), s) * s for s in (1, 4, 16)]
    return Image.fromarray((128 + 120 * sum(layers)).clip(0, 255).astype(np.uint8))


def russian():
    return draw([["Товар", "Количество"], ["Бумага", "12"], ["Доставка", "340"], ["Итого", "352"]])


def vietnamese():
    return draw([["Sản phẩm", "Số lượng"], ["Giấy viết", "12"], ["Vận chuyển", "340"]])


@pytest.mark.parametrize("picture", [prose, page, photo, russian, vietnamese])
def test_what_is_no_table_or_cannot_be_read_gets_a_warning(picture, cli, tmp_path):
    picture().save(tmp_path / "given.png")
    result = cli("predict", "ready", "given.png", "--format", "json")
    [warning, *_] = json.loads((tmp_path / "predictions/given.json").read_bytes())["warnings"]
    assert " ".join(warning.split()[:5]) in " ".join(result.err.split())
    assert ("page or running text" in warning) == (picture in (prose, page))


@pytest.mark.slow
def test_a_project_starts_from_it_without_pretraining(cli, tmp_path):
    file = write_project(
        tmp_path / "p.yaml", recipe="table", preset="smoke", options={"init_from": "ready"}
    )
    steps = cli("run", file, "--select", "evaluate", "--json").json["steps"]
    assert "beit" not in steps
    assert steps["evaluate"]["metrics"]["start/teds"] > 0.9 < steps["evaluate"]["metrics"]["teds"]
