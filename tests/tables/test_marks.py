from types import SimpleNamespace

import pytest

from ml.tables.grid.marks import settle_marks
from ml.tables.grid.reader import Reading


def settled(first, certainty, chance_of_a_comma=0.2):
    texts = {0: Reading(list(first), certainty)}
    texts |= {number: Reading(list("42,600"), 0.99) for number in range(1, 6)}
    reader = SimpleNamespace(chances_of=lambda *_: [certainty, chance_of_a_comma])
    strips = dict.fromkeys(texts, SimpleNamespace(pixels=None))
    reading = (texts | settle_marks(reader, texts, strips))[0]
    return "".join(reading.tokens), reading.certainty


def test_an_unsure_mark_follows_its_table_and_stays_doubtful():
    assert settled("60.000", 0.7) == ("60,000", 0.7)


@pytest.mark.parametrize(
    ("text", "certainty", "chance"),
    [("60.000", 0.95, 0.05), ("60.000", 0.7, 0.01), ("6.5", 0.6, 0.4)],
)
def test_a_mark_that_is_clear_or_usual_for_its_place_stays(text, certainty, chance):
    assert settled(text, certainty, chance_of_a_comma=chance)[0] == text
