import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ml.tables.tokens import TAGS
from ml.tables.vocabulary import Vocabulary

TEXTS = ["1,234.56 ± 2", "Müller", "表格"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocab")
    Vocabulary.build(TEXTS, 100).save(folder)
    return Vocabulary.load(folder)


@given(text=st.text())
@example(text="<b>literal</b> <0x41> <blank>")
@example(text=" two  spaces\t\n\x00\ufffd e\u0301 👩‍🔬 ")
def test_any_unicode_text_comes_back_unchanged(saved, text):
    assert saved.decode(saved.encode(list(text))) == list(text)


@given(tokens=st.lists(st.sampled_from(TAGS) | st.characters(codec="utf-8")))
def test_styles_come_back_as_styles(saved, tokens):
    assert saved.decode(saved.encode(tokens)) == tokens


def test_a_known_character_is_one_token_and_a_stray_byte_spoils_only_itself(saved):
    assert len(saved.encode(list("ü±表"))) == 3
    assert "".join(saved.decode(saved.encode(list("ab")) + saved.encode(["é"])[:1])) == "ab\ufffd"


def test_the_order_of_the_texts_does_not_matter(tmp_path):
    files = []
    for texts in (TEXTS, TEXTS[::-1]):
        Vocabulary.build(texts, 3).save(tmp_path)
        files.append((tmp_path / "tokenizer.json").read_bytes())
    assert files[0] == files[1]
