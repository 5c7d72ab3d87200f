"""Lays out the documents that the layout network of `ready` is trained and validated on.

Usage: ready_documents.py CLONES NEW

CLONES has a clone of each repository below, under the name after its slash. Files are taken in the
order of their hashes, up to a limit for each publisher, so that no template takes over.
"""

import shutil
import sys
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import pypdfium2
from measuring import new_folder
from self_labelling import by_their_hashes, tagged_pdfs

# Its split, the most pages of its tagged PDFs, and the most Word files.
PUBLISHERS = {
    "GSA/idmanagement.gov": ("train", 3000, 0),
    "docugami/KG-RAG-datasets": ("train", 1600, 0),
    "isomerpages/enterprisesg-sac-old": ("train", 2200, 0),
    "dssg-pt/covid19pt-data": ("train", 500, 0),
    "openelections/openelections-sources-ks": ("train", 250, 0),
    "GSA/fedramp-gov": ("train", 200, 12),
    "JDA-DM/GIF": ("train", 10, 10),
    "c2-d2/covid-ma-cases": ("train", 0, 3),
    "datameet/covid19": ("val", 100, 0),
    "mohammadAlboush/DekaNet": ("val", 250, 0),
    "SEMICeu/DCAT-AP": ("val", 250, 0),
    "OpenChain-Project/Reference-Material": ("val", 700, 0),
}
LONGEST = 200  # pages


def length_of(file: Path) -> int:
    with closing(pypdfium2.PdfDocument(file)) as pdf:
        return len(pdf)


def main(clones: str, new: str) -> None:
    out = new_folder(new)
    for repository, (split, pages, word_files) in PUBLISHERS.items():
        clone = Path(clones, repository.partition("/")[2])
        if not clone.is_dir():
            sys.exit(f"{clone} is missing: clone {repository} from GitHub")
        pdfs = tagged_pdfs(clone, min(LONGEST, pages // 2))
        totals = accumulate(map(length_of, pdfs))
        files = [file for file, total in zip(pdfs, totals, strict=True) if total <= pages]
        files += by_their_hashes(clone.rglob("*.docx"))[:word_files]
        (folder := out / split / clone.name).mkdir(parents=True)
        for number, file in enumerate(files):
            shutil.copyfile(file, folder / f"{clone.name}-{number}{file.suffix}")
        print(repository, len(files))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
