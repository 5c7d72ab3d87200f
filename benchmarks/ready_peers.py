"""A table model beside Table Transformer and RapidOCR, in one run on one core.

Usage: ready_peers.py MODEL CROPS_FOLDER TRUTH_JSON OCR_PYTHON

Table Transformer is downloaded from the Hugging Face Hub, and needs the `text` extra. OCR_PYTHON
belongs to an environment of its own, made with: pip install rapidocr==3.10.0 onnxruntime
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

TABLES, READ_TABLES = 100, 30
TRANSFORMER = "microsoft/table-transformer-structure-recognition-v1.1-all"
LONGEST_SIDE = 800
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def timed(work: Callable[[Any], Any], items: Sequence[Any]) -> tuple[float, list[Any]]:
    """Seconds for each item, after a warm-up on the first."""
    work(items[0])
    started = time.perf_counter()
    results = [work(item) for item in items]
    return (time.perf_counter() - started) / len(items), results


def as_rapidocr() -> None:
    from rapidocr import RapidOCR

    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    reader = RapidOCR(params={**threads, "Global.log_level": "error"})
    seconds, texts = timed(lambda file: " ".join(reader(file).txts or ()), json.load(sys.stdin))
    print(json.dumps({"seconds": seconds, "texts": texts}))


def table_transformer() -> Callable[[str], str]:
    """From an image file to HTML without text."""
    import numpy as np
    import torch
    from huggingface_hub import hf_hub_download
    from PIL import Image
    from transformers import TableTransformerConfig, TableTransformerForObjectDetection

    published = json.loads(Path(hf_hub_download(TRANSFORMER, "config.json")).read_bytes())
    config = TableTransformerConfig(**published | {"dilation": False})  # its null is refused
    model = TableTransformerForObjectDetection.from_pretrained(TRANSFORMER, config=config).eval()

    @torch.no_grad()
    def structure_of(file: str) -> str:
        image = Image.open(file).convert("RGB")
        size = [round(side * LONGEST_SIDE / max(image.size)) for side in image.size]
        pixels = (
            np.asarray(image.resize(size, Image.Resampling.BILINEAR)) / 255 - MEAN
        ) / DEVIATION
        output = model(torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None])
        chances, kinds = output.logits[0].softmax(1)[:, :-1].max(1)
        middles, sides = output.pred_boxes[0].chunk(2, 1)
        boxes = torch.cat([middles - sides / 2, middles + sides / 2], 1).tolist()
        ranked = sorted(zip(chances.tolist(), kinds.tolist(), boxes, strict=True), reverse=True)
        return as_html([(config.id2label[k], box) for chance, k, box in ranked if chance > 0.5])

    return structure_of


def as_html(found: list[tuple[str, Any]]) -> str:
    """Plain post-processing: the surer object wins where two overlap, and no words are used."""
    from ml.reading.parsing import BadRecord
    from ml.recipes.table.formats.pubtables1m import _KINDS, _grid
    from ml.tables.cells import InvalidTable

    objects: dict[str, list[Any]] = {kind: [] for kind in _KINDS}
    for kind, box in found:
        along = {"table row": 1, "table column": 0}.get(kind)
        if along is not None and not any(overlap(box, b, along) > 0.5 for b in objects[kind]):
            objects[kind].append(box)
    html = "<table></table>"
    for kind, box in [("table", None), *found]:
        if kind not in ("table row", "table column"):
            with suppress(BadRecord, InvalidTable):
                more = {**objects, kind: [*objects[kind], box]}
                html, objects = _grid(more).to_html(), more
    return html


def overlap(one: list[float], other: list[float], along: int) -> float:
    shared = min(one[along + 2], other[along + 2]) - max(one[along], other[along])
    return shared / min(box[along + 2] - box[along] for box in (one, other))


def main(model_name: str, crops: str, truth: str, python: str) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ["OMP_NUM_THREADS"] = "1"
    from accuracy import NUMBER, read_test_set, scores, share_of_numbers, structure_reader
    from measuring import report

    import trainwright

    model = trainwright.load_model(model_name)
    files, truths = (items[:TABLES] for items in read_test_set(crops, truth))
    structures = {}
    for name, reader in (("ours", structure_reader(model)), ("peer", table_transformer())):
        seconds, tables = timed(reader, files)
        both = scores(tables, truths)
        structures[name] = {
            "seconds": seconds,
            **{k: both[k] for k in ("s_teds", "exact_structure")},
        }

    files, truths = files[:READ_TABLES], truths[:READ_TABLES]
    seconds, tables = timed(lambda file: model.predict(file).to_html(), files)
    answer = subprocess.check_output(
        [python, __file__, "--ocr"], input=json.dumps(files), text=True
    )
    peer = json.loads(answer.splitlines()[-1])
    numbers = [Counter(NUMBER.findall(text)) for text in peer["texts"]]
    report(
        structure=structures,
        structure_speedup=structures["peer"]["seconds"] / structures["ours"]["seconds"],
        text={
            "ours": {"seconds": seconds, "numbers": scores(tables, truths)["numbers"]},
            "peer": {"seconds": peer["seconds"], "numbers": share_of_numbers(numbers, truths)},
        },
        text_speedup=peer["seconds"] / seconds,
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--ocr"]:
        as_rapidocr()
    else:
        main(*sys.argv[1:]) if len(sys.argv) == 5 else sys.exit(__doc__)
