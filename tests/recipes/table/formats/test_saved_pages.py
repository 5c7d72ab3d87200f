import pytest

from ml.reading.parsing import BadRecord
from ml.recipes.table.formats.markup import parse_html
from ml.tables.cells import Word
from ml.tables.words.files import parse_words, read_words


def read(cell="5", head=""):
    notes = set()
    table = parse_html(f"{head}<table><tr><td>a</td><td>{cell}</td></tr></table>".encode(), notes)
    return [cell.text for cell in table.cells], " ".join(notes)


@pytest.mark.parametrize(
    "head",
    [
        f"<script>{'for(i=0;i<n;i++){if(a>b)x()}' * 600}</script>",
        "<svg>" + '<path d="M0 0"/>' * 600 + "</svg>",
        f"<!-- {'<div>' * 600} -->",
        "<head><title/></head>",
        '<head><script src="a.js"/></head>',
        "<style>.a ~ .b ~ * ~ *, #c ~ * ~ * ~ *{display:none}</style>" + "<i></i>" * 2000,
        f"<style>{'i ~ i ~ i{color:red}' * 9}</style>" + "<i></i>" * 2000,
        '<a name="x"/>' * 600,
        f"<style>@font-face{{src:url(data:font/woff;base64,{'A' * 2_100_000})}}</style>",
    ],
    ids=[
        "script",
        "svg",
        "comment",
        "empty title",
        "empty script",
        "unused rules",
        "colours",
        "anchors",
        "font",
    ],
)
def test_what_surrounds_the_table_does_not_get_it_refused(head):
    assert read(head=head) == (["a", "5"], "")


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (r"@media (min-width:768px){.md\:on{display:inline}}", "5"),
        (r"@media screen and (min-width: 48em){.md\:on{display:inline}}", "5"),
        (r".md\:on{@media (width >= 48rem){display:inline}}", "5"),
        (r"@media (max-width:767.98px){.md\:on{display:inline}}", ""),
        (r"@media print and (min-width:768px){.md\:on{display:inline}}", ""),
    ],
)
def test_rules_for_window_sizes_apply_as_on_a_desktop(rule, text):
    head = f"<style>.off{{display:none}}{rule}</style>"
    assert read("<span class='off md:on'>5</span>", head)[0] == ["a", text]


@pytest.mark.parametrize(
    "cell",
    [
        "<span style='font-size:0'>00</span>5",
        "<span style='font-size:0px'><u style='font-size:2em'>00</u><u style='font:9pt a'>5</u>",
        "<span style='color:transparent'>00<u style='color:rgb(9,0,0)'>5</u></span>",
        "<span style='color:rgba(0, 0, 0, 0)'>00</span><u style='color:rgba(0,0,0,0.5)'>5</u>",
        "<style>.k{position:absolute;clip:rect(0,0,0,0)!important}</style>5<u class=k>00</u>",
        "5<svg><title>00</title></svg>",
        "<math><semantics><mn>5</mn><annotation>00</annotation></semantics></math>",
        "<select><option>00<option selected>5</select>",
        "<select><option>5<option>00</select>",
        "<details><summary>5</summary>00</details>",
    ],
)
def test_text_that_a_browser_does_not_paint_is_left_out(cell):
    assert read(cell) == (["a", "5"], "hidden text is left out: '00'")


@pytest.mark.parametrize(
    "cell",
    [
        "<span style='font-size:0.8em'>5</span>",
        "<span style='color:transparent;background-clip:text'>5</span>",
        "<details open>5</details>",
        "<o:p title='<b>'>5</o:p>",
    ],
)
def test_text_that_only_looks_hidden_is_read(cell):
    assert read(cell) == (["a", "5"], "")


@pytest.mark.parametrize("text", ["<LOD", "<NA>", "a<b", "<below limit>"])
def test_text_that_reads_as_a_tag_is_reported(text):
    assert f"write < as &lt; to keep it: '{text.removeprefix('a')}" in read(text)[1]


@pytest.mark.parametrize("opening", ["<!--", "<script>"])
def test_an_unclosed_comment_or_script_in_the_table_is_refused(opening):
    with pytest.raises(BadRecord, match=f"the {opening} in line 1 is never closed"):
        read(opening)


def test_tesseract_text_that_became_a_number_says_how_to_keep_it():
    with pytest.raises(BadRecord, match="dtype=str"):
        parse_words([{"left": 1, "top": 1, "width": 9, "height": 9, "text": 12.5}])


def test_a_style_sheet_in_another_file_is_never_opened(tmp_path):
    (sheet := tmp_path / "site.css").write_text("td{display:none}")
    head = f"<link rel=stylesheet href='{sheet}'><style>@import '{sheet}';b{{display:none}}</style>"
    assert read("5<b>00</b>", head)[0] == ["a", "5"]


@pytest.mark.parametrize(
    "text",
    [
        'left\ttop\twidth\theight\tconf\ttext\n1\t2\t3\t4\t9\t6"\n',
        'Left\tTop\tWidth\tHeight\tText\r\n1\t2\t3\t4\t"6"""\r\n',
        '"text"\t"left"\t"top"\t"width"\t"height"\n"6"""\t"1"\t"2"\t"3"\t"4"',
    ],
)
def test_tesseracts_file_reads_alike_after_a_spreadsheet_has_saved_it(text):
    assert read_words(text.encode(), set()) == [Word('6"', (1, 2, 4, 6))]
