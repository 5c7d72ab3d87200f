"""CPU time and peak memory on large and outsize inputs, and what dust does to the text height.

    bounds.py NEW [MODEL]        each case in a process of its own, under a cap on its memory
    bounds.py --heights FOLDER   how many of the folder's images measure otherwise with dust

MODEL is `ready` by default.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from measuring import new_folder, report
from PIL import Image

from ml.recipes.table.synthetic.fonts import face
from ml.tables.cells import Cell
from ml.tables.pixels.images import resize, text_height
from ml.tables.table import Table

ADDRESS_SPACE = 8 * 10**9


def numbers(rows: int, columns: int, seed: int = 0) -> Table:
    values = np.random.default_rng(seed).integers(10, 99_999, (rows, columns))
    cells = (Cell(y, x, text=str(values[y, x])) for y, x in np.ndindex(rows, columns))
    return Table(rows, columns, tuple(cells))


def drawn(rows: int, columns: int, size: int = 14, page: tuple[int, int] = (0, 0)) -> Image.Image:
    height, width = 2 * size, 9 * size // 2
    shape = max(page[1], (rows + 1) * height), max(page[0], (columns + 1) * width)
    ink = np.zeros(shape, np.uint8)
    for cell in numbers(rows, columns).cells:
        x, baseline = cell.column * width + size, (cell.row + 1) * height
        face(4, size, False).write(ink, cell.text, x, baseline)
    return Image.fromarray(255 - ink)


def dusty(grey: Image.Image, side: int, share: float = 0.008) -> Image.Image:
    pixels = np.array(grey)
    count = int(pixels.size * share / side**2)
    corners = np.random.default_rng(0).integers(0, pixels.shape, (count, 2))
    for y, x in corners.tolist():
        pixels[y : y + side, x : x + side] = 0
    return Image.fromarray(pixels)


def photo() -> Image.Image:
    """Turned by 2°, darker towards one side, and with a camera's noise."""
    page = drawn(25, 12, 56, (4000, 3000)).rotate(-2, Image.Resampling.BICUBIC, fillcolor=255)
    light = 0.9 - 0.25 * np.linspace(0, 1, page.width) ** 2
    pixels = np.asarray(page) * light + np.random.default_rng(0).normal(0, 6, page.size[::-1])
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert("RGB")


def noise(width: int, height: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width), np.uint8))


IMAGES: dict[str, Callable[[], Image.Image]] = {
    "photo 12 MP": photo,
    "dusty A4 at 600 dpi": lambda: dusty(drawn(45, 12, 75, (4961, 7016)), 4),
    "2 x 500": lambda: drawn(2, 500),
    "2 x 50": lambda: drawn(2, 50),
    "100 x 10": lambda: drawn(100, 10),
    "1000 x 10": lambda: drawn(1000, 10),
    "280 x 70": lambda: drawn(280, 70),
    "noise 1 MP": lambda: noise(1000, 1000),
    "noise 12 MP": lambda: noise(4000, 3000),
    "noise 80 MP": lambda: noise(10_000, 8000),
    "200000 x 1 px": lambda: noise(200_000, 1),
}
CASES = [
    *(("predict", name) for name in IMAGES),
    *(("align", name) for name in ("100 x 10", "1000 x 10", "280 x 70")),
    *(("train", name) for name in ("100 x 10", "1000 x 10", "280 x 70")),
    *(("teds", name) for name in ("100 x 10", "1000 x 10", "3000 x 10")),
]


def prepare(task: str, name: str, work: Path, model: str) -> Callable[[], Any]:
    image = work / f"{name}.png"
    if task == "predict":
        from trainwright import load_model

        loaded = load_model(model)
        return lambda: loaded.predict(image)
    rows, columns = map(int, name.split(" x "))
    label = numbers(rows, columns)
    if task == "teds":
        from ml.recipes.table.metrics.teds import teds

        return lambda: teds(numbers(rows - 1, columns, 1).to_html(), label.to_html())

    from ml.recipes.table.aligning.by_ink import fit_lines
    from ml.recipes.table.data.shards import Sample
    from ml.recipes.table.grid import structure_examples
    from ml.recipes.table.grid.settings import StructureSettings
    from ml.recipes.table.grid.split_merge import SplitMerge
    from ml.recipes.table.grid.structure_losses import batch_losses

    grey = Image.open(image)
    height = text_height(grey)
    if task == "align":
        return lambda: fit_lines(grey, height, label, (np.zeros(9), np.zeros(9)))
    corners = [(63 * cell.column + 7, 28 * cell.row + 9) for cell in label.cells]
    boxes = [(x, y, x + 63, y + 28) for x, y in corners]
    cells = (replace(cell, box=box) for cell, box in zip(label.cells, boxes, strict=True))
    boxed = replace(label, cells=tuple(cells)).to_json()
    samples: Any = [Sample(name, image.read_bytes(), [0, 0, *grey.size], height, boxed)]
    model = SplitMerge(StructureSettings())
    np.random.seed(0)
    structure_examples._KEPT_WHOLE = 1  # the worst case: most long tables are trained on in part
    examples = structure_examples.GridExamples(samples)
    return lambda: sum(batch_losses(model, [examples[0]]).values()).backward()


def measure(task: str, name: str, work: str, model: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    run = prepare(task, name, Path(work), model)
    before, started = peak_gb(), time.process_time()
    try:
        result = run()
        outcome = f"{result.rows} x {result.columns}" if isinstance(result, Table) else "done"
    except Exception as error:
        outcome = f"{type(error).__name__}: {str(error)[-150:]}"
    seconds = round(time.process_time() - started, 2)
    figures = {"cpu_seconds": seconds, "peak_gb": peak_gb(), "gb_at_start": before}
    print(json.dumps({"case": f"{task} {name}", **figures, "outcome": outcome}))


def peak_gb() -> float:
    """Not `ru_maxrss`, which a process inherits from its parent."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return round(int(status["VmHWM"].split()[0]) * 1024 / 1e9, 2)


def measure_all(work: Path, model: str = "ready") -> None:
    for name, draw in IMAGES.items():
        draw().save(work / f"{name}.png", compress_level=1)
    for task, name in CASES:
        command = ["env", "OMP_NUM_THREADS=1", sys.executable, __file__, "--case", task, name]
        subprocess.run([*command, str(work), model], check=False)


def compare_heights(folder: Path) -> None:
    """Each image is enlarged three times, as a scan would be, and gets specks of 3 × 3 pixels."""
    changes = []
    for file in sorted(folder.iterdir()):
        scan = resize(Image.open(file).convert("L"), 3, 3)
        changes.append(abs(text_height(dusty(scan, 3)) / text_height(scan) - 1))
    report(
        images=len(changes),
        median_change=float(np.median(changes)),
        changed_by_over_a_tenth=sum(change > 0.1 for change in changes),
        largest_change=max(changes),
    )


if __name__ == "__main__":
    if sys.argv[1] == "--case":
        measure(*sys.argv[2:])
    elif sys.argv[1] == "--heights":
        compare_heights(Path(sys.argv[2]))
    else:
        measure_all(new_folder(sys.argv[1]), *sys.argv[2:])
