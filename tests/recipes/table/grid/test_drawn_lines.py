import pytest

from ml.engine import InputError
from ml.recipes.table.synthetic.line_text import CHARACTERS, SCRIPTS, foreign_scripts
from ml.recipes.table.synthetic.lines import draw_sheet
from ml.recipes.table.synthetic.typefaces import find_families
from ml.tables.pixels.images import text_height
from ml.tables.pixels.strips import cut_strips
from ml.tables.tokens import UNREADABLE


def test_sheets_have_ink_for_their_labels_and_repeat_exactly():
    families, labels, inked = find_families([]), [], 0
    for number in range(60):
        sheet = draw_sheet(number, families, ["From a real cell"], list(SCRIPTS))
        strips = cut_strips(sheet.image, text_height(sheet.image), sheet.boxes, closely=True)
        labels += sheet.labels
        inked += sum(strip is not None for strip in strips)
    again = draw_sheet(59, families, ["From a real cell"], list(SCRIPTS))
    assert (again.image.tobytes(), again.labels) == (sheet.image.tobytes(), sheet.labels)
    assert inked > 0.98 * len(labels)
    assert set("$€£@éñüß" + UNREADABLE) <= set("".join(labels)) <= CHARACTERS
    assert "From a real cell" in labels and not any(". . ." in label for label in labels)


def test_a_script_that_the_labels_use_is_not_taught_as_unreadable():
    english = ["Net income", "12.5 µg"] * 200
    assert foreign_scripts([*english, "β"]) == list(SCRIPTS)
    assert set(SCRIPTS) - set(foreign_scripts([*english, *["Выручка"] * 5])) == {"Cyrillic"}


def test_a_font_that_is_not_installed_is_named():
    with pytest.raises(InputError, match=r"cell\.fonts: .* 'NoSuchFont-\*'"):
        find_families(["NoSuchFont-*"])
