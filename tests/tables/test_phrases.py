"""Tables from where a PDF's words and rules lie."""

import io

import numpy as np
import pypdfium2
import pytest

from ml.tables.pages.document import open_document
from ml.tables.phrases import finder
from ml.tables.phrases.geometry import geometry_of, legible_words
from ml.tables.phrases.graph import phrase_starts
from ml.tables.phrases.grouping import bands
from tests.tables.pdfs import PRICES, SENTENCES, fill, line, pdf, prose, report, table, text, texts


def geometry(content):
    with open_document(pdf(content)) as document:
        page = document.page(1)
        return geometry_of(legible_words(page.words), page.seen.background, page.seen.scale)


def test_a_rule_counts_as_it_shows_however_it_is_drawn():
    stroked, filled = line(72, 200, 300, 200), fill(72, 250, 300, 250.7, 0)
    dotted = f"q [1 1.5] 0 d {line(72, 300, 300, 300)} Q\n"
    covered = line(72, 350, 300, 350) + fill(60, 340, 320, 360)
    page = geometry(prose(90) + stroked + filled + dotted + covered)
    assert set((page.levels[:, 0] / 50).round()) == {4, 5, 6} and not len(page.uprights)
    assert page.levels[:, 1:] == pytest.approx(np.tile((72, 300), (len(page.levels), 1)), abs=3)


def test_one_wrong_pair_is_outvoted():
    places = np.array([0.0, 0.0, 1.0, 1.0, 5.0, 5.0])
    pairs = np.array([[0, 0, 1, 1, 2, 2, 3], [2, 3, 2, 3, 4, 5, 5]])
    odds = np.array([3, 3, -4, 3, -3, 4, -3.0])
    assert bands(places, pairs, odds).tolist() == [0, 0, 0, 0, 1, 1]


def test_cells_of_long_prose_and_bullets_stay_whole(ready):
    rows = [["Topic", "What was agreed"]]
    drawn, y = text("Topic", 76, 214) + text("What was agreed", 196, 214), 220
    drawn += line(72, 200, 540, 200) + line(72, y, 540, y)
    for name, count in (("Works", 4), ("Permits", 2), ("Steel", 6)):
        lines = [
            f"{'- ' * (n > 1)}{SENTENCES[n % 4][: 60 - 9 * (n % 3)].strip()}" for n in range(count)
        ]
        drawn += text(name, 76, y + 14)
        drawn += "".join(text(own, 196, y + 14 + 12 * n) for n, own in enumerate(lines))
        y += 12 * count + 10
        drawn += line(72, y, 540, y)
        rows.append([name, " ".join(lines)])
    assert list(map(texts, ready.extract(pdf(prose(90) + drawn + prose(y + 40))))) == [rows]


def test_contents_and_numbered_clauses_are_no_tables(ready):
    names = [
        "Introduction",
        "The year so far",
        "Works on the north side",
        "Accounts",
        "Notes",
        "Index",
    ]
    contents = text("Contents", 72, 90, 16) + "".join(
        text(f"{n}.", 72, 110 + 18 * n)
        + text(name, 100, 110 + 18 * n)
        + text(str(3 * n), 520, 110 + 18 * n)
        for n, name in enumerate(names, 1)
    )
    clauses = "".join(
        text(f"4.{n}", 72, 60 + 40 * n)
        + text(SENTENCES[0], 105, 60 + 40 * n)
        + text(SENTENCES[3][:50], 105, 73 + 40 * n)
        for n in range(1, 9)
    )
    assert ready.extract(pdf(contents, clauses)) == []


def test_ruled_rows_and_columns_count_though_they_are_empty(ready):
    rows = [[*row[:2], "", *row[2:]] for row in (*PRICES[:3], [""] * 4, PRICES[3], [""] * 4)]
    [found] = ready.extract(pdf(prose(90) + table(rows, 200, width=90) + prose(400)))
    assert texts(found) == rows


def test_a_table_that_is_a_picture_among_text_is_read_from_that(ready):

    picture = pypdfium2.PdfDocument(pdf(table(PRICES, 200)))[0].render(3, crop=(60, 460, 60, 190))
    document = pypdfium2.PdfDocument(pdf(prose(90) + prose(380, 8)))
    page, image = document[0], pypdfium2.PdfImage.new(document)
    image.set_bitmap(picture)
    image.set_matrix(pypdfium2.PdfMatrix().scale(492, 142).translate(60, 460))
    page.insert_obj(image)
    page.gen_content()
    document.save(saved := io.BytesIO())
    assert list(map(texts, ready.extract(saved))) == [PRICES]


def test_a_page_with_too_many_phrases_is_known_by_its_picture(ready, monkeypatch):
    monkeypatch.setattr(finder, "MOST_PHRASES", 10)
    [found] = ready.extract(pdf(report()))
    assert (texts(found), found.grid_confidence) == (PRICES, 1)


def test_a_tables_confidence_is_no_higher_than_that_of_any_cell(ready):
    [found] = ready.extract(pdf(report()))
    assert 0.9 < found.confidence <= min(cell.confidence for cell in found.cells) < 1
    assert found.confidence <= round(found.grid_confidence, 4) < 1


def test_cells_that_stand_only_a_space_apart_are_two_phrases():
    page = geometry(
        prose(90)
        + text("Madison", 72, 200)
        + text("League", 112.6, 200)
        + text("Oak table", 72, 220)
    )
    assert [page.texts[first] for first in phrase_starts(page)][-3:] == ["Madison", "League", "Oak"]
