import json
from pathlib import Path

import pytest
from PIL import Image

from ml.recipes.table.formats.markup import parse_html
from ml.recipes.table.synthetic import generate
from ml.tables.pixels.strips import table_ink
from tests.recipes.table.formats.test_readers import dataset
from tests.recipes.table.strategies import write_pairs, write_pubtabnet
from tests.support import SHARED, needs_real_data, write_project


def project(tmp_path, *tables, **settings):
    sources = {"tables": [{"path": str(path)} for path in tables]} | settings.pop("sources", {})
    return write_project(tmp_path / "p.yaml", recipe="table", sources=sources, **settings)


def test_mixed_sources_are_checked_counted_and_exported_with_nothing_stored(cli, tmp_path, home):
    write_pairs(tmp_path / "pairs", range(3), ("html", "xlsx", "csv"))
    write_pubtabnet(tmp_path / "boxed", [2, 3], "test", name=lambda number: f"{number - 2}.png")
    write_pairs(tmp_path / "scans", [9])
    (tmp_path / "pairs/0.png").rename(tmp_path / "pairs/0.PNG")
    (tmp_path / "pairs/1.xlsx").rename(tmp_path / "pairs/1.XLSX")
    for clutter in (".DS_Store", "~$1.xlsx", "notes.txt", "unlabelled.png"):
        (tmp_path / "pairs" / clutter).write_text("clutter")
    file = project(tmp_path, "pairs", "boxed", sources={"images": {"path": "scans"}})

    result = cli("check", file, "--export", "out", "--json")
    statistics = result.json["statistics"]
    assert (result.json["accepted"], result.json["rejected"]) == (5, [])
    assert [statistics[name] for name in ("without_boxes", "duplicates", "unlabelled_images")] == [
        3,
        1,
        1,
    ]
    assert statistics["rows"]["max"] == max(generate(n)[1].rows for n in range(4))
    assert "unlabelled.png: no label names this image" in result.err
    exported = {"0": 0, "1": 1, "0-2": 2, "1-2": 3}
    assert {file.stem for file in Path("out").glob("*.png")} == {*exported, "2"}
    for name, number in exported.items():
        table = parse_html(Path(f"out/{name}.html").read_bytes(), set())
        assert table.to_html() == generate(number)[1].to_html()
    assert not (home / "store").exists()


def test_a_file_that_is_set_aside_is_named_from_the_working_folder(cli, tmp_path):
    write_pairs(tmp_path / "data", range(3))
    Path("data/1.html").write_text("no table")
    assert cli("check", project(tmp_path, "data")).out.startswith("data/1.html: ")


def test_a_second_export_keeps_corrections_and_renews_the_rest(cli, tmp_path):
    write_pairs(tmp_path / "data", range(3))
    file = project(tmp_path, "data")
    cli("check", file, "--export", "out")
    Path("out/0.html").write_text("corrected")
    label = Path("data/1.html")
    label.write_bytes(label.read_bytes().replace(b"</td>", b"renewed</td>", 1))

    result = cli("check", file, "--export", "out")
    assert Path("out/0.html").read_text() == "corrected"
    assert b"renewed" in Path("out/1.html").read_bytes()
    assert result.status == 0 and "0.html" in result.err and "1.html" not in result.err


def test_above_the_allowed_share_it_exits_1_and_still_reports_and_exports(cli, tmp_path):
    write_pairs(tmp_path / "data", range(6))
    (tmp_path / "data/1.png").unlink()
    (tmp_path / "data/2.csv").write_text("another,label")
    (tmp_path / "data/3.html").unlink()
    (tmp_path / "data/3.csv").write_text("a,b\nc,d\ne,f,g\n")
    Image.new("1", (10_000, 9_000)).save(tmp_path / "data/4.png")
    (tmp_path / "data/5.jpg").write_bytes(generate(7)[0])
    (tmp_path / "data/empty.jsonl").touch()
    (tmp_path / "data/long.jsonl").write_text("x" * 17_000_000 + "\n" + "[" * 200)
    result = cli("check", project(tmp_path, "data"), "--export", "out", "--json")
    rejected = {
        (Path(r["file"]).name, r["line"]): r["reason"] for r in json.loads(result.out)["rejected"]
    }
    causes = {
        ("1.html", None): "no image",
        ("2.csv", None): "another label",
        ("2.html", None): "another label",
        ("3.csv", 3): "ragged",
        ("4.html", None): "limit of 80,000,000",
        ("5.html", None): "5.png or of 5.jpg",
        ("empty.jsonl", None): "empty",
        ("long.jsonl", 1): "limit of 16,000,000",
        ("long.jsonl", 2): "100 levels",
    }
    assert list(rejected) == list(causes)
    assert all(cause in rejected[place] for place, cause in causes.items())
    assert result.status == 1 and "max_rejected" in result.err and Path("out/0.html").exists()
    assert cli("check", "p.yaml", "--set", "steps.dataset.max_rejected=0.9").status == 0


def test_xml_entities_are_refused_and_not_expanded(cli, tmp_path):
    from tests.recipes.table.formats.test_readers import write_pubtables

    write_pubtables(tmp_path / "data", 0)
    label = tmp_path / "data/train/t0.xml"
    declaration = '<!DOCTYPE a [<!ENTITY row "table row">]>'
    label.write_text(declaration + label.read_text().replace("table row", "&row;"))
    assert "XML entities" in cli("check", project(tmp_path, "data")).out


@needs_real_data
@pytest.mark.parametrize(("name", "count"), [("fintabnet", 3), ("otsl", 20), ("ppocrlabel", 4)])
def test_real_samples_are_read_with_their_boxes_on_their_text(tmp_path, name, count):
    samples, rejected = dataset(tmp_path, SHARED / "formats" / name)
    assert (len(samples), rejected) == (count, [])
    for sample in samples.values():
        ink, scale = table_ink(sample.picture().convert("L"), sample.text_height)
        outside = ink > 90
        for cell in (cell for cell in sample.label().cells if cell.text_box):
            x0, y0, x1, y1 = (max(0, round(side * scale)) for side in cell.text_box)
            outside[max(0, y0 - 2) : y1 + 2, max(0, x0 - 2) : x1 + 2] = False
        assert outside.sum() < 0.2 * (ink > 90).sum(), sample.id


@needs_real_data
def test_the_real_synthtabnet_record_is_read(cli, tmp_path):
    line = (SHARED / "formats/synthtabnet/record.jsonl").read_text()
    (tmp_path / "data/images/train").mkdir(parents=True)
    (tmp_path / "data/synthetic_data.jsonl").write_text(line)
    Image.new("RGBA", (512, 512)).save(
        tmp_path / "data/images/train" / json.loads(line)["filename"]
    )
    result = cli("check", project(tmp_path, "data"), "--json").json
    assert (result["accepted"], result["statistics"]["without_boxes"]) == (1, 0)
