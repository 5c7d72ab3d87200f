import pytest

from ml.tables.grid.reader import by_their_words


@pytest.mark.parametrize("text", ["Item", "Net Income", "ID", "PRICE", "IBAN"])
def test_a_small_l_that_no_word_has_there_becomes_a_capital_i(text):
    misread = text.replace("I", "l", 1)
    assert by_their_words(["<b>", *misread, "</b>"]) == ["<b>", *text, "</b>"]


@pytest.mark.parametrize("text", ["loss", "5 lbs", "Acme ltd", "2 ltrs", "lncRNA", "HCl", "ln x"])
def test_words_with_a_small_l_stay(text):
    assert by_their_words(list(text)) == list(text)
