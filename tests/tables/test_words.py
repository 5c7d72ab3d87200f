import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ml.engine import InputError
from ml.tables.cells import Cell, Word
from ml.tables.table import Table
from ml.tables.words.files import load_words
from ml.tables.words.placement import as_laid_out, fill_from_words, place_words

GRID = Table(1, 2, (Cell(0, 0, box=(0, 0, 50, 40)), Cell(0, 1, box=(50, 0, 100, 40))))


def word(text, x, y):
    return Word(text, (x, y, x + 10, y + 10))


@given(st.lists(st.tuples(*[st.integers(-30, 130)] * 2, *[st.integers(0, 60)] * 2), max_size=20))
def test_every_word_is_placed_once_or_listed(boxes):
    words = [Word(str(n), (x, y, x + w, y + h)) for n, (x, y, w, h) in enumerate(boxes)]
    table = place_words(GRID, words, as_laid_out, reach=5)
    found = [text for item in (*table.cells, *table.unplaced) for text in item.text.split()]
    assert sorted(found) == sorted(word.text for word in words)


def test_words_are_joined_in_reading_order_in_any_script():
    words = [word("two", 2, 20), word("one", 20, 3), word("line", 2, 2), word("Title", 20, -40)]
    words += [word("שלום", 80, 2), word("עולם", 60, 2), word("都", 70, 20), word("東京", 60, 20)]
    table = place_words(GRID, words, as_laid_out, reach=5)
    assert [cell.text for cell in table.cells] == ["line one two", "שלום עולם 東京都"]
    assert Table.from_json(table.to_json()).unplaced == (word("Title", 20, -40),)


def test_a_words_file_takes_corner_points_and_names_its_faults(tmp_path):
    file = tmp_path / "a_words.json"
    file.write_text('[{"text": "é", "bbox": [[1, 2], [5, 2], [5, 6], [1, 6]]}]', "utf-16")
    assert load_words(file) == [Word("é", (1, 2, 5, 6))]
    file.write_text('[{"text": "a", "bbox": [1, 2, 5, 6]}, {"text": "b", "bbox": [1, 2]}]')
    with pytest.raises(InputError, match=r"a_words\.json: word 2: a box should be"):
        load_words(file)


def test_a_caption_that_the_crop_cuts_through_is_in_no_cell():
    caption = word("Table", 20, -6)
    assert fill_from_words(GRID, [caption], Image.new("L", (100, 40))).unplaced == (caption,)


CORNERS = [[1, 2], [5, 2], [5, 6], [1, 6]]
TESSERACT = "level\tpage_num\tleft\ttop\twidth\theight\tconf\ttext\n4\t1\t0\t0\t9\t9\t-1\t\n"


@pytest.mark.parametrize(
    "content",
    [
        TESSERACT + '5\t1\t1\t2\t4\t4\t96.1\t"a\n',
        {"left": [0, 1], "top": [0, 2], "width": [9, 4], "height": [9, 4], "text": ["", '"a']},
        [{"left": 1, "top": 2, "width": 4, "height": 4, "text": text} for text in (None, '"a')],
        [[[CORNERS, ['"a', 0.9]]]],
        [[CORNERS, ['"a', 0.9]]],
        [[CORNERS, '"a', 0.9]],
        [{"res": {"rec_texts": ['"a'], "rec_polys": [CORNERS]}}],
        [{"transcription": '"a', "points": CORNERS}],
    ],
)
def test_words_are_read_as_ocr_programs_write_them(tmp_path, content):
    file = tmp_path / "a_words.json"
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    assert load_words(file) == [Word('"a', (1, 2, 5, 6))]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([{"text": "a", "x0": 1, "top": 2, "x1": 5, "bottom": 6}], r"pdfplumber.*dpi / 72"),
        ([{"text": "a", "box": [1, 2, 5, 6]}], r"'bbox' is missing.*\[x0, y0, x1, y1\]"),
        ([{"text": ""}] * 100_001, "limit of 100,000"),
    ],
)
def test_other_words_are_refused_with_the_shape_that_is_wanted(words, cause):
    with pytest.raises(InputError, match=cause):
        load_words(words)
