import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ml.engine import InputError
from ml.recipes.table.core.table import Cell, Table, Word
from ml.recipes.table.formats.words import as_laid_out, fill_from_words, load_words, place_words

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
