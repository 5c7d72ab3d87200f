"""`flow` from text, on made-up shapes in shards. Usage: captions.py NEW_FOLDER [STEPS] [SEED]

Of 24 pairs of a colour and a shape, 4 are in no split. A sample is right if the nearest of all the
pictures that can be drawn has both its caption's colour and its shape.
"""

from __future__ import annotations

import io
import json
import sys
import tarfile
from itertools import product
from pathlib import Path

import numpy as np
from measuring import new_folder, report, step_seconds, trainwright
from PIL import Image

SIDE = 12
COLOURS = {
    "red": (230, 40, 40),
    "green": (40, 200, 60),
    "blue": (50, 80, 240),
    "yellow": (240, 220, 40),
    "purple": (170, 50, 210),
    "white": (240, 240, 240),
}
SHAPES = {
    "square": lambda x, y, r: np.maximum(abs(x), abs(y)) <= r,
    "ring": lambda x, y, r: abs(np.hypot(x, y) - r + 0.3) <= 0.8,
    "triangle": lambda x, y, r: (y <= r) & (2 * abs(x) <= y + r),
    "cross": lambda x, y, r: (np.minimum(abs(x), abs(y)) < 1) & (np.maximum(abs(x), abs(y)) <= r),
}
UNSEEN = [("red", "triangle"), ("green", "square"), ("blue", "cross"), ("yellow", "ring")]
WORDINGS = ("a {0} {1}", "a {1} in {0}", "a picture of a {0} {1}", "one {1}, coloured {0}")
PLACES = list(product((-1, 0, 1), (-1, 0, 1), (3.5, 4.5)))
PAIRS = list(product(COLOURS, SHAPES))
EACH = 8


def picture(colour: str, shape: str, place: tuple[int, int, float]) -> np.ndarray:
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    return SHAPES[shape](x - place[0], y - place[1], place[2])[..., None] * np.array(
        COLOURS[colour]
    )


def write_shards(folder: Path) -> None:
    rng, seen = np.random.default_rng(0), [pair for pair in PAIRS if pair not in UNSEEN]
    folder.mkdir()
    for name, count in (("train-0", 1000), ("train-1", 1000), ("val-0", 64), ("test-0", 64)):
        with tarfile.open(folder / f"{name}.tar", "w") as shard:
            for number in range(count):
                pair, place = seen[rng.integers(len(seen))], PLACES[rng.integers(len(PLACES))]
                pixels = picture(*pair, place) + rng.integers(0, 10, (SIDE, SIDE, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(image := io.BytesIO(), "PNG")
                caption = WORDINGS[rng.integers(len(WORDINGS))].format(*pair)
                for suffix, data in (("png", image.getvalue()), ("txt", caption.encode())):
                    member = tarfile.TarInfo(f"{number:06}.{suffix}")
                    member.size = len(data)
                    shard.addfile(member, io.BytesIO(data))


def main(folder: str, steps: str = "1500", seed: str = "0") -> None:
    work = new_folder(folder)
    write_shards(work / "shards")
    train = {"max_steps": int(steps), "batch_size": 32}
    project = {
        "recipe": "flow",
        "seed": int(seed),
        "options": {"condition": "text"},
        "sources": {"images": {"path": "shards"}},
        "runtime": {"devices": 1, "isolate": False},
        "steps": {
            "dataset": {"size": SIDE},
            "train": {"patch": 3, "width": 64, "train": train},
            "model": {"guidance": 2.0, "steps": 10},
            "evaluate": {"samples": 64},
        },
    }
    (file := work / "shapes.yaml").write_text(json.dumps(project))
    run = trainwright(work / "home", "run", file, "--json")
    report(step_seconds=step_seconds(run), scores=run.json["steps"]["evaluate"]["metrics"])

    from trainwright import load_model

    model = load_model(run.json["steps"]["model"]["path"])
    known = np.array([picture(*pair, place).ravel() for pair in PAIRS for place in PLACES])
    asked = [(pair, WORDINGS[n % len(WORDINGS)]) for pair in PAIRS for n in range(EACH)]
    rows = [{"caption": form.format(*pair), "seed": n} for n, (pair, form) in enumerate(asked)]
    is_new = np.array([pair in UNSEEN for pair, _ in asked])
    for sampler in ("euler", "dual_loop", "look_ahead"):
        drawn = np.array([result["image"] for result in model.predict(rows, sampler=sampler)])
        nearest = [((known - each.ravel()) ** 2).sum(axis=1).argmin() for each in drawn]
        right = np.array(nearest) // len(PLACES) == np.arange(len(rows)) // EACH
        report(sampler=sampler, seen=right[~is_new].mean(), unseen=right[is_new].mean())
        sheet = drawn.reshape(len(PAIRS), EACH, SIDE, SIDE, 3).transpose(1, 2, 0, 3, 4)
        Image.fromarray(sheet.reshape(EACH * SIDE, -1, 3)).save(work / f"{sampler}.png")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 4 else sys.exit(__doc__)
