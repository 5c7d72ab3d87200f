import io
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.synthetic import generate
from ml.recipes.table.synthetic.drawing import draw_table
from ml.tables.cells import Cell
from ml.tables.table import Table
from tests.recipes.table.formats.test_readers import write_pubtables
from tests.recipes.table.strategies import write_pairs, write_pubtabnet
from tests.support import build, texts, write_project

CHANGES = {
    "resaved.jpg": lambda image: image,
    "bitmap.bmp": lambda image: image.convert("RGB"),
    "grey.jpg": lambda image: image.convert("L"),
    "smaller.png": lambda image: ImageOps.scale(image, 0.6),
    "larger.jpg": lambda image: ImageOps.scale(image, 1.7),
    "cropped.png": lambda image: image.crop((5, 3, image.width - 1, image.height - 2)),
    "padded.png": lambda image: ImageOps.expand(image, (30, 5, 0, 12), image.getpixel((0, 0))),
}


def picture(number):
    return Image.open(io.BytesIO(generate(number)[0]))


def write(file, image, table=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)
    if table:
        file.with_suffix(".html").write_text(table.to_html(), "utf-8")


def project(*tables, **sources):
    sources["tables"] = [{"path": path} for path in tables]
    return write_project(Path("p.yaml"), recipe="table", preset="smoke", sources=sources)


def names(outcome, *splits):
    samples = Samples(outcome.path, read_shard_index(outcome.path, *splits))
    return {samples[number].id for number in range(len(samples))}


def pairs(copies):
    return {item["copy"].split()[0]: item["of"].split()[0] for item in copies}


def invoice(*amounts):
    rows = [("Item", "Amount"), *zip(("Paper", "Toner", "Postage", "Total"), amounts, strict=True)]
    cells = (Cell(r, c, text=str(text)) for r, row in enumerate(rows) for c, text in enumerate(row))
    return draw_table(Table(5, 2, tuple(cells), 1), random.Random(3))


@pytest.mark.slow
def test_copies_are_named_and_neither_trained_nor_pretrained_on(cli):
    write_pairs(Path("data/test"), range(4))
    write_pairs(Path("data/val"), range(4, 7))
    write_pairs(Path("data/train"), [20, 21])
    expected = {}
    for number, (name, change) in enumerate(CHANGES.items()):
        write(Path("more/2026-02-01/train", name), change(picture(number)), generate(number)[1])
        expected[Path(name).stem] = str(number)
    file = project("data", "more")

    assert pairs(cli("check", file, "--json").json["copies"]) == expected
    assert "resaved.html) is a copy of 0 (" in cli("check", file).out
    events = []
    dataset = build(file, "dataset", events=events)
    assert pairs(json.loads((dataset.path / "copies.json").read_text())) == expected
    assert "is a copy of" in texts(events)
    assert not dataset.record.checks["splits_disjoint"]["passed"]
    assert names(dataset, "train") == names(build(file, "corpus"), "train", "val") == {"20", "21"}


def test_unlabelled_copies_are_kept_out_of_the_corpus(cli):
    write_pairs(Path("data/test"), range(7))
    write_pairs(Path("data/train"), [20, 21])
    for number, (name, change) in enumerate(CHANGES.items()):
        write(Path("scans", name), change(picture(number)))
    write(Path("scans/other.png"), picture(30))
    file = project("data", images={"path": "scans"})
    expected = {Path(name).stem: str(number) for number, name in enumerate(CHANGES)}
    assert pairs(cli("check", file, "--json").json["copies"]) == expected
    assert names(build(file, "corpus"), "train", "val") == {"other"}


@pytest.mark.parametrize("padding", [3, 20, (200, 30, 150, 400)])
def test_a_grey_scan_that_is_padded_with_white_is_a_copy(cli, padding):
    for number, paper in ((31, 0.93), (35, 0.6), (2, 0.8)):
        scan = picture(number).convert("L").point(lambda grey, paper=paper: grey * paper)
        write(Path(f"data/test/{number}.png"), scan, generate(number)[1])
        write(Path(f"scans/padded-{number}.png"), ImageOps.expand(scan, padding, "white"))
    found = cli("check", project("data", images={"path": "scans"}), "--json").json
    assert pairs(found["copies"]) == {"padded-31": "31", "padded-35": "35", "padded-2": "2"}


def test_a_copy_may_show_the_table_alone_or_the_page_around_it(cli):
    write_pubtables(Path("data"), 0)
    Path("data/train").rename("data/test")
    write(Path("scans/page.jpg"), picture(0))
    write(Path("scans/table.jpg"), picture(0).crop((15, 15, 126, 86)))  # where its label says
    found = cli("check", project("data", images={"path": "scans"}), "--json").json
    assert pairs(found["copies"]) == {"page": "t0", "table": "t0"}


def test_a_label_under_its_name_is_a_copy_and_so_is_an_image_with_another_label(cli):
    write_pairs(Path("data/test"), range(3))
    rescanned = picture(0).convert("L").rotate(2, expand=True, fillcolor="white")
    write(Path("data/train/0.png"), rescanned, generate(0)[1])
    write(Path("data/train/1.png"), picture(11), generate(11)[1])
    table = generate(2)[1]
    corrected = replace(
        table, cells=(replace(table.cells[0], text="x", marks=()), *table.cells[1:])
    )
    write(Path("data/train/corrected.jpg"), picture(2), corrected)
    found = cli("check", project("data"), "--json").json
    assert pairs(found["copies"]) == {"0": "0", "corrected": "2"}


@pytest.mark.slow
def test_a_form_with_other_numbers_is_no_copy_and_a_copy_is_found_among_them(cli):
    rng = random.Random(0)
    for number in range(90):
        amounts = [rng.randrange(1000, 9999) for _ in range(4)]
        write(Path(f"data/test/{number}.png"), *invoice(*amounts))
    write(Path("data/test/first.png"), *invoice(1200, 3400, 5600, 7831))
    write(Path("data/train/one_digit.jpg"), *invoice(1200, 3400, 5600, 7881))
    write(Path("data/train/first.png"), *invoice(9100, 8200, 7300, 6400))
    write(Path("scans/one_digit.png"), invoice(1200, 3400, 5800, 7831)[0])
    write(Path("scans/copy.jpg"), ImageOps.scale(invoice(1200, 3400, 5600, 7831)[0], 0.8))
    found = cli("check", project("data", images={"path": "scans"}), "--json").json
    assert pairs(found["copies"]) == {"copy": "first"}


def test_where_hashes_part_copies_the_held_out_one_stays_and_nothing_moves():
    for number in range(40):
        image, table = generate(number, simple=True)
        write(Path(f"data/2026-01-01/{number}.png"), Image.open(io.BytesIO(image)), table)
    file = project("data")
    before = build(file, "dataset")
    for label in Path("data/2026-01-01").glob("*.html"):
        copy = Path(f"data/2026-02-01/{label.stem}_again.jpg")
        write(copy, Image.open(label.with_suffix(".png")))
        shutil.copyfile(label, copy.with_suffix(".html"))
    after = build(file, "dataset")
    train, val, test = (
        {name.removesuffix("_again") for name in names(after, split)}
        for split in ("train", "val", "test")
    )
    assert after.metrics["copies"] > 5 and len(train) + len(val) + len(test) == 40
    for split in ("train", "val", "test"):
        assert all(name.endswith("_again") for name in names(after, split) - names(before, split))
    assert names(before, "test") <= names(after, "test")


def test_a_table_that_fills_an_empty_split_takes_no_copy_into_training():
    for number in range(4):
        write(Path(f"data/test/{number}.png"), picture(number), generate(number)[1])
        write(Path(f"data/train/{number}.jpg"), picture(number), generate(number)[1])
    dataset = build(project("data"), "dataset")
    found = [name for split in ("train", "val", "test") for name in names(dataset, split)]
    assert sorted(found) == list("0123")


@pytest.mark.parametrize("size", [(1, 1), (300, 2), (3, 400), (40, 40)])
def test_blank_and_degenerate_images_are_no_copies(cli, size):
    for number, split in enumerate(("test", "test", "train", "train")):
        image = Image.frombytes("L", size, random.Random(number).randbytes(size[0] * size[1]))
        blank = Image.new("L", size, 250 + number)
        write(Path(f"data/{split}/{number}.png"), image if number % 2 else blank, generate(1)[1])
    assert cli("check", project("data"), "--json").json["statistics"]["copies"] == 0


@pytest.mark.slow
def test_the_gate_leaves_out_test_tables_whose_copies_the_champion_has_seen(cli):
    write_pubtabnet(Path("data/2026-01-01"), range(3))
    write_pubtabnet(Path("data/2026-01-01"), [3], "val")
    write_pubtabnet(Path("data/2026-01-01"), range(4, 7), "test")
    write(Path("scans/scan.jpg"), picture(30))
    write(Path("scans/other.png"), picture(31))
    file = project("data", images={"path": "scans"})
    assert cli("run", file, "--json").json["promoted"]

    # A copy of a training table, of one that is withdrawn, and of an image in the pinned corpus.
    write(Path("data/2026-02-01/test/a.jpg"), picture(0), generate(40)[1])
    write(Path("data/2026-02-01/test/b.jpg"), picture(1), generate(1)[1])
    write(Path("data/2026-02-01/test/c.png"), picture(30), generate(30)[1])
    labels = Path("data/2026-01-01/labels.jsonl")
    labels.write_text("".join(x for x in labels.open() if '"1.png"' not in x))
    second = cli("run", file)
    assert build(file, "dataset").metrics["test_rows"] == 6
    assert build(file, "left_out").metrics == {"rows": 1}
    assert build(file, "evaluate").record.checks["test_set_unseen"]["passed"]
    assert "on 3 unseen samples" in " ".join(second.out.split())
