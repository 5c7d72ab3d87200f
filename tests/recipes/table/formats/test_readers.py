import json
import tarfile

import pytest

from ml.engine import InputError
from ml.recipes.table.data.shards import Samples, read_shard_index
from ml.recipes.table.metrics.teds import teds
from ml.recipes.table.synthetic import generate
from tests.recipes.table.strategies import write_pubtabnet
from tests.support import SHARED, build, needs_real_data, write_project


def dataset(tmp_path, path, max_rejected=0.9, **entry):
    sources = {"tables": {"path": str(path), **entry}}
    steps = {"dataset": {"max_rejected": max_rejected}}
    file = write_project(tmp_path / "p.yaml", recipe="table", sources=sources, steps=steps)
    folder = build(file, "dataset").path
    samples = Samples(folder, read_shard_index(folder, "train", "val", "test"))
    rejected = folder / "rejected.json"
    by_id = {samples[n].id: samples[n] for n in range(len(samples))}
    return by_id, json.loads(rejected.read_text()) if rejected.exists() else []


def write_pubtables(folder, number):
    image, _ = generate(number)
    objects = [
        ("table row", 20, 20, 120, 40), ("table row", 20, 60, 120, 80),
        ("table row", 20, 40, 120, 60),
        ("table column", 20, 20, 70, 80), ("table column", 70, 20, 120, 80),
        ("table column header", 20, 20, 120, 40), ("table projected row header", 20, 40, 120, 60),
    ]  # fmt: skip
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    xml = "".join(
        f"<object><name>{name}</name>{box.format(*sides)}</object>" for name, *sides in objects
    )
    words = [
        ("Caption", 20, 2),
        ("Net", 22, 22),
        ("cost", 42, 22),
        ("R&D", 22, 42),
        ("007", 90, 62),
    ]
    files = {
        f"images/t{number}.jpg": image,
        f"train/t{number}.xml": f"<annotation>{xml}</annotation>".encode(),
        f"words/t{number}_words.json": json.dumps(
            [{"text": t, "bbox": [x, y, x + 18, y + 12]} for t, x, y in words]
        ).encode(),
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_pubtables_cells_are_rows_by_columns_with_the_captions_cut_off(tmp_path):
    for number in range(6):
        write_pubtables(tmp_path / "data", number)
    (tmp_path / "data/words/t3_words.json").unlink()
    (tmp_path / "data/train/t4.xml").write_text("<annotation>")
    words = tmp_path / "data/words/t0_words.json"
    words.write_text(words.read_text(), "utf-16")
    samples, rejected = dataset(tmp_path, "data")
    assert samples["t0"].label().to_html() == (
        "<table><thead><tr><td>Net cost</td><td></td></tr></thead><tbody>"
        '<tr><td colspan="2">R&amp;D</td></tr><tr><td></td><td>007</td></tr></tbody></table>'
    )
    assert (samples["t0"].picture().size, samples["t0"].label().cells[0].box) == (
        (111, 71),
        (5, 5, 55, 25),
    )
    assert [item["reason"][:13] for item in rejected] == ["its words fil", "not valid XML"]


def test_bad_records_are_set_aside_with_their_line_and_too_many_fail_the_step(tmp_path):
    write_pubtabnet(tmp_path / "data", range(9))
    labels = tmp_path / "data/labels.jsonl"
    lines = labels.read_text().splitlines()
    lines[1] = lines[1][:50]
    lines[2] = lines[2].replace('"2.png"', '"../../outside.png"')
    lines[3] = lines[3].replace('"cells": [', '"cells": [{"tokens": []}, ')
    lines[4] = lines[4].replace('colspan=\\"1\\"', 'colspan=\\"many\\"', 1)
    labels.write_text("\ufeff" + "\r\n".join(lines) + "\r\n\r\n")
    (tmp_path / "outside.png").write_bytes(generate(2)[0])
    (tmp_path / "data/train/5.png").write_bytes(generate(5)[0][:300])
    samples, rejected = dataset(tmp_path, "data")
    assert set(samples) == {"0", "6", "7", "8"}
    assert samples["0"].label().to_html() == generate(0)[1].to_html()
    causes = {
        2: "not valid JSON",
        3: "outside the source",
        4: "are listed",
        5: "usable span",
        6: "cannot be read",
    }
    assert [item["line"] for item in rejected] == list(causes)
    assert all(
        causes[item["line"]] in item["reason"] and item["file"] == str(labels) for item in rejected
    )
    with pytest.raises(InputError, match=r"(?s)55\.6% of the records.*labels\.jsonl, line 2"):
        dataset(tmp_path, "data", max_rejected=0.1)


def test_a_later_label_replaces_the_earlier_and_drops_may_share_file_names(tmp_path):
    write_pubtabnet(tmp_path / "data/2026-01-05", range(3))
    write_pubtabnet(tmp_path / "data/2026-01-12", [10], name=lambda _: "1.png")
    record = json.loads((tmp_path / "data/2026-01-05/labels.jsonl").read_text().splitlines()[0])
    record["html"]["cells"][0]["tokens"] = list("mended")
    (tmp_path / "data/2026-01-12/fixes.jsonl").write_text(json.dumps(record))
    file = write_project(tmp_path / "p.yaml", recipe="table", sources={"tables": {"path": "data"}})
    assert build(file, "dataset").metrics["rows"] == 4
    assert dataset(tmp_path, "data")[0]["0"].label().cells[0].text == "mended"


def test_limit_and_the_least_that_training_takes(tmp_path):
    write_pubtabnet(tmp_path / "data", range(5))
    assert len(dataset(tmp_path, "data", limit=3)[0]) == 3
    with pytest.raises(InputError, match="at least 3 different tables, and there are 2"):
        dataset(tmp_path, "data", limit=2)


@needs_real_data
def test_real_pubtabnet_labels_are_read_untouched(tmp_path):
    samples, rejected = dataset(tmp_path, SHARED / "formats/pubtabnet")
    assert (len(samples), rejected) == (20, [])
    for line in (SHARED / "formats/pubtabnet/PubTabNet_Examples.jsonl").read_text().splitlines():
        record = json.loads(line)
        cells = samples[record["filename"].removesuffix(".png")].label().cells
        assert [cell.tokens for cell in cells] == [
            cell["tokens"] for cell in record["html"]["cells"]
        ]


@needs_real_data
def test_real_pubtables_labels_agree_with_the_published_post_processing(tmp_path):
    truth = dict(list(json.loads((SHARED / "pubtables1m/val_truth.json").read_text()).items())[:40])
    for archive in (SHARED / "pubtables1m").glob("*.tar*"):
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.name.rpartition("/")[2].partition(".")[0].removesuffix("_words") in truth:
                    tar.extract(member, tmp_path / "data", filter="data")
    samples, _ = dataset(tmp_path, "data")
    scores = [
        teds(samples[name].label().to_html(), true["html"])["teds"] for name, true in truth.items()
    ]
    assert sum(scores) / len(scores) > 0.995
