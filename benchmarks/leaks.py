"""How many planted copies of held-out tables are found, and how many others are taken for one.

Usage: leaks.py NEW_FOLDER [TABLES_FOLDER]

With a folder, it takes that set's own tables and splits. Without, it fills in one form many times.
Each copy has a new name, and is sought once with its label and once without.
"""

from __future__ import annotations

import io
import json
import os
import random
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from measuring import new_folder, report, trainwright
from PIL import Image, ImageOps

from ml.engine import Context
from ml.recipes.table.data.copies import HeldOut
from ml.recipes.table.data.shards import Sample, Samples, ShardRow, ShardWriter, read_shard_index
from ml.recipes.table.synthetic.content import invent_simple_table
from ml.recipes.table.synthetic.drawing import draw_table, export

PLANTED = 50
FORMS = (300, 3000)
HELD_OUT_SHARE = 0.15


def resaved(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def scaled(image: Image.Image, by: float, how: int = Image.Resampling.BICUBIC) -> Image.Image:
    return image.resize((round(image.width * by), round(image.height * by)), how)


def cropped(image: Image.Image, share: float) -> Image.Image:
    """By that share on every side."""
    return ImageOps.crop(image, (round(image.width * share), round(image.height * share)))


KINDS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg 75": lambda image: resaved(image, 75),
    "jpeg 30": lambda image: resaved(image, 30),
    "half": lambda image: scaled(image, 0.5),
    "double": lambda image: scaled(image, 2),
    "0.9, nearest pixel": lambda image: scaled(image, 0.9, Image.Resampling.NEAREST),
    "padded by 20 px": lambda image: ImageOps.expand(image, 20, "white"),
    "cropped by 2 px": lambda image: ImageOps.crop(image, 2),
    "cropped by 2%": lambda image: cropped(image, 0.02),
    "cropped by 5%": lambda image: cropped(image, 0.05),
    "2%, 0.75, jpeg 75": lambda image: resaved(scaled(cropped(image, 0.02), 0.75), 75),
}


def stored(folder: Path, samples: Iterable[Sample]) -> list[ShardRow]:
    folder.mkdir()
    with ShardWriter(folder) as shards:
        return [ShardRow(shards.add(sample), sample.id, "train") for sample in samples]


def as_sample(name: str, image: Image.Image, label: str | None) -> Sample:
    return Sample(name, export(image), [0, 0, *image.size], 0, label)


def found_by_kind(work: Path, folder: Path, held_out: list[ShardRow]) -> dict[str, list[float]]:
    """The shares found with a label and without. A copy counts only with its true original."""
    search = HeldOut(folder, held_out, Context(work))
    tests = [placed for placed in held_out if placed.split == "test"][:PLANTED]
    originals = Samples(folder, tests)
    shares: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for number, (kind, change) in enumerate(KINDS.items()):
        labelled = [
            as_sample(f"copy-{n}", change(originals[n].picture()), originals[n].table)
            for n in range(len(tests))
        ]
        for way, copies in enumerate((labelled, [replace(c, table=None) for c in labelled])):
            planted = work / f"planted-{number}-{way}"
            pairs = search.copies_among(planted, stored(planted, copies))
            found = {copy for copy, original in pairs if original == tests[copy.row]}
            shares[kind].append(len(found) / len(tests))
    return shares


def filled_form(number: int) -> Sample:
    """One table in one look, in which only the digits change."""
    rng = random.Random(number)
    form = invent_simple_table(random.Random(5))
    cells = [
        replace(c, text=re.sub(r"\d", lambda _: str(rng.randrange(10)), c.text)) for c in form.cells
    ]
    image, table = draw_table(replace(form, cells=tuple(cells)), random.Random(5))
    return as_sample(f"form-{number}", image, table.to_json())


def processor_seconds() -> float:
    """With those of the workers that have ended."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure_forms(work: Path) -> None:
    alarms, milliseconds = [], []
    for count in FORMS:
        folder = work / str(count)
        index = stored(folder, map(filled_form, range(count)))
        held_out = [
            replace(placed, split="test") for placed in index[: int(count * HELD_OUT_SHARE)]
        ]
        started = processor_seconds()
        alarms.append(
            len(list(HeldOut(folder, held_out, Context(work)).copies_among(folder, index)))
        )
        milliseconds.append(1000 * (processor_seconds() - started) / count)
    found = found_by_kind(work, folder, held_out)
    report(forms=FORMS, alarms=alarms, processor_ms_a_table=milliseconds, found=found)


def measure_set(work: Path, tables: Path) -> None:
    project = work / "tables.yaml"
    project.write_text(
        json.dumps({"recipe": "table", "sources": {"tables": {"path": str(tables)}}})
    )
    run = trainwright(work / "home", "run", project, "--select", "dataset", "--json")
    step = run.json["steps"]["dataset"]
    folder = Path(step["path"])
    alarms = json.loads((folder / "copies.json").read_text()) if step["metrics"]["copies"] else []
    found = found_by_kind(work, folder, read_shard_index(folder, "val", "test"))
    report(dataset=step["metrics"], alarms=alarms, found=found)


def main(folder: str, tables: str | None = None) -> None:
    work = new_folder(folder)
    measure_set(work, Path(tables).resolve()) if tables else measure_forms(work)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
