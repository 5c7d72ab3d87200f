"""PDFs for the benchmarks of speed."""

import io
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import pypdfium2
from matplotlib.figure import Figure


def ruled_table(rows: int, columns: int, seed: int, headers: Sequence[str] = ()) -> bytes:
    figure = Figure((max(8.5, columns * 0.7), max(11, rows * 0.2)))
    height = rows * 0.18 / figure.get_figheight()
    axes = figure.add_axes((0.05, 0.95 - height, 0.9, height))
    axes.set(xlim=(0, columns), ylim=(rows, 0))
    axes.axis("off")
    axes.hlines(range(rows + 1), 0, columns, "black", linewidth=0.5, clip_on=False)
    axes.vlines(range(columns + 1), 0, rows, "black", linewidth=0.5, clip_on=False)
    for row, column in itertools.product(range(rows), range(columns)):
        number = (seed + 37 * row + 101 * column) ** 2 % 9973
        text = headers[column] if headers and not row else f"{number:,}"
        axes.text(column + 0.1, row + 0.75, text, fontsize=8)
    figure.savefig(file := io.BytesIO(), format="pdf")
    return file.getvalue()


def write_pile(folder: Path, sources: Iterable[Path | bytes], files: int, length: int) -> None:
    """The pages of the sources in turn, as PDFs of that length which all differ."""
    documents = [pypdfium2.PdfDocument(source) for source in sources]
    pages = itertools.cycle((own, index) for own in documents for index in range(len(own)))
    folder.mkdir()
    for number in range(files):
        pdf = pypdfium2.PdfDocument.new()
        for document, index in itertools.islice(pages, length):
            pdf.import_pages(document, [index])
        pdf.save(file := io.BytesIO())
        (folder / f"{number}.pdf").write_bytes(file.getvalue() + f"%{number}\n".encode())
