"""An image's work is bounded by its size after scaling, and dust does not change that scale."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import trainwright
from ml.recipes.table.aligning.by_ink import fit_lines, with_boxes
from ml.recipes.table.grid import slot_features
from ml.recipes.table.grid.settings import StructureSettings
from ml.recipes.table.grid.split_merge import SplitMerge
from ml.recipes.table.synthetic import generate
from ml.recipes.table.synthetic.fonts import face
from ml.tables.cells import Cell
from ml.tables.pixels.images import resize, text_height, without_specks
from ml.tables.pixels.skew import measure_skew
from ml.tables.pixels.strips import cut_strips, in_pieces
from ml.tables.table import Table
from tests.recipes.table.strategies import write_pairs
from tests.release.keeping import KEPT
from tests.support import write_project

RELEASED = KEPT / "0.1.0"
both_architectures = pytest.mark.parametrize("architecture", ["grid", "unitable"])


def numbers(rows, columns):
    texts = np.random.default_rng(0).integers(10, 99_999, (rows, columns)).astype(str).tolist()
    cells = (Cell(y, x, text=texts[y][x]) for y, x in np.ndindex(rows, columns))
    table = Table(rows, columns, tuple(cells))
    ink = np.zeros((28 * rows + 10, 64 * columns), np.uint8)
    for cell in table.cells:
        face(4, 14, False).write(ink, cell.text, 64 * cell.column + 8, 28 * cell.row + 24)
    return Image.fromarray(255 - ink), table


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width), np.uint8))


def tiny_text_on_a_large_page():
    page = Image.new("L", (4000, 3000), "white")
    page.paste(resize(numbers(20, 8)[0], 0.4, 0.4))
    return page


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("scale", "side", "share"), [(6, 3, 0.008), (3, 4, 0.02), (6, 1, 0.1)])
@pytest.mark.parametrize("degrees", [0, 2])
def test_dust_does_not_change_the_text_height(scale, side, share, degrees):
    clean = resize(numbers(5, 4)[0], scale, scale).rotate(degrees, fillcolor=255)
    pixels = np.array(clean)
    count = int(pixels.size * share / side**2)
    for y, x in np.random.default_rng(0).integers(0, pixels.shape, (count, 2)).tolist():
        pixels[y : y + side, x : x + side] = 0
    assert text_height(Image.fromarray(pixels)) == pytest.approx(text_height(clean), rel=0.1)


def test_specks_are_wiped_and_decimal_points_stay():
    ink = np.zeros((300, 900), np.uint8)
    face(3, 70, False).write(ink, "1.25 3.50 i;j 0,75", 40, 100)
    clean = Image.fromarray(255 - ink)
    ink[150::17, ::23] = ink[151::17, ::23] = 255
    assert without_specks(clean, 48) is clean
    assert without_specks(Image.fromarray(255 - ink), 48).tobytes() == clean.tobytes()


def test_rows_of_dots_are_not_taken_for_the_text():
    clean = resize(numbers(5, 2)[0], 6, 6)
    pixels = np.pad(clean, ((0, 0), (0, 2400)), constant_values=255)
    for y, x in ((168 * row + 138, x) for row in range(5) for x in range(800, 3100, 18)):
        pixels[y : y + 6, x : x + 6] = 0
    assert text_height(Image.fromarray(pixels)) == pytest.approx(text_height(clean), rel=0.1)


@pytest.mark.parametrize("scale", [0.5, 1])
def test_small_text_is_not_taken_for_dust_beside_a_large_title(scale):
    small = resize(numbers(20, 8)[0], scale, scale)
    page = Image.new("L", (small.width + 800, small.height + 250), "white")
    page.paste(resize(numbers(1, 2)[0], 6, 6))
    page.paste(small, (0, 250))
    assert text_height(page) == pytest.approx(text_height(small), rel=0.1)


@both_architectures
def test_an_outsize_image_is_refused_and_the_others_are_read(cli, architecture):
    Path("in").mkdir()
    noise(200_000, 1).save("in/a.png")
    tiny_text_on_a_large_page().save("in/b.png")
    Image.new("L", (600_000, 1)).save("in/c.png")
    Path("in/d.png").write_bytes(generate(0)[0])
    result = cli("predict", RELEASED / architecture, "in", "--json")
    report = json.loads(result.out)
    assert result.status == 1 and list(report["written"]) == ["in/d.png"]
    limits = ["50,000 pixels on a side", "8,000,000 pixels", "500,000 pixels"]
    for (name, reason), limit in zip(report["failed"].items(), limits, strict=True):
        assert reason.startswith(name) and f"limit of {limit}" in reason


def test_a_blank_page_at_600_dpi_is_an_empty_table():
    page = Image.new("L", (4961, 7016), "white")
    assert trainwright.load_model(RELEASED / "grid").predict(page).cells == ()


@both_architectures
@pytest.mark.parametrize("error", [MemoryError(), KeyError("oops")])
def test_a_batch_goes_on_whatever_happens_to_one_image(architecture, error):
    class Exploding(Image.Image):
        def getexif(self):
            raise error

    model = trainwright.load_model(RELEASED / architecture)
    huge = Image.new("1", (10_000, 8001))
    *bad, good = model.predict_batch([Exploding(), huge, None, generate(0)[0]], progress=False)
    assert all(isinstance(result, trainwright.InputError) for result in bad)
    assert ("memory" if isinstance(error, MemoryError) else "oops") in str(bad[0])
    assert "80,000,000" in str(bad[1])
    assert good == model.predict(generate(0)[0])


def test_an_outsize_image_is_set_aside_before_training(cli, tmp_path):
    write_pairs(tmp_path / "data", range(4))
    tiny_text_on_a_large_page().save("data/1.png")
    file = write_project(tmp_path / "p.yaml", recipe="table", sources={"tables": {"path": "data"}})
    found = json.loads(cli("check", file, "--json").out)
    [rejected] = found["rejected"]
    assert found["accepted"] == 3 and "limit of 8,000,000 pixels" in rejected["reason"]


def test_the_skew_of_a_wide_image_takes_little_memory():
    wide = numbers(2, 300)[0]
    assert peak_bytes(lambda: measure_skew(wide, 10)) < 50_000_000


def test_a_tall_patch_of_ink_is_parted_into_lines_without_recursion():
    rows = np.zeros((20_000, 24), np.uint8)
    rows[0::4, 2:10] = rows[1::4, 12:20] = rows[2::4, 2:10] = rows[3::4, 12:20] = 255
    [strip] = cut_strips(Image.fromarray(255 - rows), 11, [(0, 0, 24, 20_000)])
    assert strip.text_box[3] - strip.text_box[1] == pytest.approx(20_000, abs=5)


def test_a_long_strip_is_cut_between_words_and_loses_nothing():
    grey = numbers(1, 200)[0]
    [strip] = cut_strips(grey, 10, [(0, 0, *grey.size)])
    pieces = in_pieces(strip.pixels)
    assert len(pieces) > 3 and np.array_equal(np.hstack(pieces), strip.pixels)
    assert not any(piece[:, :3].any() or piece[:, -3:].any() for piece in pieces)


def test_pooling_in_blocks_gives_what_one_block_gives(monkeypatch):
    torch.manual_seed(0)
    model = SplitMerge(StructureSettings(encoder={"width": 4, "depth": 1}, hidden=4, depth=1))
    splits = model.split([torch.rand(96, 256)])
    lines = torch.linspace(0, 96, 12), torch.linspace(0, 256, 20)
    [whole] = model.merge(splits, [lines])
    monkeypatch.setattr(slot_features, "_BLOCK", 4)
    torch.testing.assert_close(model.merge(splits, [lines])[0].merged, whole.merged)


def test_a_table_far_longer_than_the_search_for_one_line_is_aligned():
    grey, label = numbers(200, 3)
    fit = fit_lines(grey, text_height(grey), label, (np.zeros(9), np.zeros(9)))
    assert fit.problem is None
    table = with_boxes(grey, text_height(grey), label, fit.ys, fit.xs)
    assert all(cell.text_box[1] // 28 == cell.row for cell in table.cells)
