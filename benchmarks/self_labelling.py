"""What a model learns from one publisher's documents alone, and how fast they are labelled.

Usage: self_labelling.py tuning NEW_FOLDER DOCUMENTS OWN OTHERS [KEY=VALUE ...]
       self_labelling.py speed NEW_FOLDER DOCUMENTS COUNT ...
       self_labelling.py pace MODEL DOCUMENT ...
       self_labelling.py look NEW_FOLDER SEED DOCUMENTS ...

The first two take tagged PDFs of up to 200 pages from the folder DOCUMENTS, or else its web pages,
ordered by their hashes.
`tuning` trains on the first OWN, and scores `ready` and the new model on the last OTHERS, which the
project never sees. `speed` labels each COUNT of them, and gives the time and the memory.
`pace` gives the time that a model takes to extract from those documents, over that of `ready`.
`look` labels random pages of each folder in turn until 100 are accepted, and draws all on sheets.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import random
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import pypdfium2
from measuring import Measured, new_folder, report, step_seconds, trainwright

from ml.recipes.table.data.document_set import ANY_SPLIT, PAGES, label_of, with_label
from ml.recipes.table.data.shards import Sample, Samples, read_shard_index
from ml.recipes.table.detection.whole_pages import extracted
from ml.recipes.table.documents.document import read_page
from ml.recipes.table.documents.tags import Tags
from ml.recipes.table.metrics.pages import score_page
from ml.tables.exports.pictures import contact_sheet
from ml.tables.pages.document import open_document
from ml.tables.pixels.images import inked_area
from trainwright import load_model

MOST_PAGES = 200


def by_their_hashes(files: Iterable[Path]) -> list[Path]:
    distinct = {hashlib.sha256(file.read_bytes()).digest()[::-1]: file for file in files}
    return [distinct[digest] for digest in sorted(distinct)]


def tagged_pdfs(folder: str | Path, most_pages: float = MOST_PAGES) -> list[Path]:
    files = []
    for file in Path(folder).rglob("*.pdf"):
        with suppress(pypdfium2.PdfiumError), closing(pypdfium2.PdfDocument(file)) as pdf:
            if pdf.is_tagged() and len(pdf) <= most_pages:
                files.append(file)
    return by_their_hashes(files)


def documents_in(folder: str) -> list[Path]:
    return tagged_pdfs(folder) or by_their_hashes(Path(folder).rglob("*.html"))


def run(work: Path, name: str, files: list[Path], *more: str) -> tuple[Measured, float]:
    """A project of these files alone. Also the processor seconds of all its processes."""
    (work / name).mkdir(exist_ok=True)
    for number, file in enumerate(files):
        shutil.copyfile(file, work / name / f"{number}{file.suffix}")
    project = work / f"{name}.yaml"
    sources = {"documents": {"path": name}}
    project.write_text(
        json.dumps({"recipe": "table", "options": {"init_from": "ready"}, "sources": sources})
    )
    before = sum(os.times()[2:4])
    result = trainwright(work / f"{name}-home", "run", project, "--json", *more)
    return result, sum(os.times()[2:4]) - before


def scores(model: str, documents: Path) -> dict[str, int]:
    """On all accepted pages in an output of `document_set`."""
    index = read_shard_index(documents / PAGES, *ANY_SPLIT)
    pages, loaded = Samples(documents / PAGES, index), load_model(model)
    results = []
    for number, placed in enumerate(index):
        label = label_of(pages[number])
        pdf = documents / f"{placed.group}.pdf"
        found = extracted(loaded, pdf, label["number"], label["scale"])
        results.append(score_page(found, label["tables"]))
    return {
        "pages": len(results),
        "tables": sum(len(result.right) for result in results),
        "not_right": sum(result.right.count(False) for result in results),
        "false_tables": sum(result.false for result in results),
    }


def tuning(work: Path, files: list[Path], own: str, others: str, *settings: str) -> None:
    if int(own) + int(others) > len(files):
        sys.exit(f"there are only {len(files)} documents")
    overrides = [part for setting in settings for part in ("--set", setting)]
    trained, processor = run(work, "own", files[: int(own)], *overrides)
    steps = trained.json["steps"]
    report(
        seconds=trained.seconds,
        processor_seconds=processor,
        steps=step_seconds(trained),
        labels=steps["document_set"]["metrics"],
        promoted=trained.json["promoted"],
        own_test={k: v for k, v in steps["evaluate"]["metrics"].items() if "tables" in k},
    )
    labelled, _ = run(work, "others", files[-int(others) :], "--select", "document_set")
    documents = Path(labelled.json["steps"]["document_set"]["path"])
    report(ready=scores("ready", documents), tuned=scores(steps["model"]["path"], documents))


def speed(work: Path, files: list[Path], *counts: str) -> None:
    for count in counts:
        result, processor = run(work, count, files[: int(count)], "--select", "document_set")
        metrics = result.json["steps"]["document_set"]["metrics"]
        report(
            **metrics,
            processor_seconds=processor,
            pages_a_processor_second=metrics["pages_read"] / processor,
            peak_gb=result.peak_gb,
        )


def pace(model: str, *documents: str) -> None:
    models = {name: load_model(name) for name in ("ready", model)}
    seconds = dict.fromkeys(models, 0.0)
    for document in documents:
        for name, loaded in models.items():
            loaded.extract(document)  # which also loads the networks that it needs
            start = time.process_time()
            loaded.extract(document)
            seconds[name] += time.process_time() - start
    report(documents=len(documents), times_that_of_ready=seconds[model] / seconds["ready"])


def random_page(files: list[Path], with_tables: bool, rng: random.Random) -> tuple[str, Sample]:
    """Also its file and number."""
    while True:
        with open_document(file := rng.choice(files)) as document:
            page = document.page(rng.randint(1, len(document)))
            if (tags := Tags(page)) and tags.has_tables == with_tables:
                read = read_page(page, tags.with_words())
                return f"{file}, page {page.number}", Sample("", read.overview, [], 0, read.label)


def look(work: Path, seed: str, *folders: str) -> None:
    """Two of three pages have a tagged table, about as in what documents give."""
    rng = random.Random(int(seed))
    publishers = cycle([tagged_pdfs(folder, math.inf) for folder in folders])
    pages: dict[str, dict[str, Sample]] = {"accepted": {}, "set_aside": {}}
    tables = 0
    while len(pages["accepted"]) < 100:
        name, page = random_page(next(publishers), rng.random() < 2 / 3, rng)
        label = label_of(page)
        own = pages["set_aside" if label["refused"] else "accepted"]
        tables += 0 if name in own else len(label["tables"])
        own[name] = page
    for kind, own in pages.items():
        pictures = [with_label(page) for page in own.values()]
        pictures = [picture.crop(inked_area(picture.convert("L"))) for picture in pictures]
        for start in range(0, len(own), 6):
            numbers = [str(start + n) for n in range(6)]
            sheet = contact_sheet(pictures[start : start + 6], numbers, 3, (520, 560))
            sheet.save(work / f"{kind}-{start:03}.png")
    (work / "pages.json").write_text(json.dumps({kind: list(own) for kind, own in pages.items()}))
    report(sound_tables=tables, **{kind: len(own) for kind, own in pages.items()})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pace", model, *files] if files:
            pace(model, *files)
        case ["look", new, seed, *folders] if folders:
            look(new_folder(new), seed, *folders)
        case ["tuning" | "speed" as name, new, documents, *more] if more:
            (tuning if name == "tuning" else speed)(new_folder(new), documents_in(documents), *more)
        case _:
            sys.exit(__doc__)
