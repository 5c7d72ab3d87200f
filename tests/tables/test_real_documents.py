"""Awkward PDFs, most of them from Camelot's and pdfplumber's test files."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from ml.engine import InputError
from ml.recipes.table.formats.markup import parse_html
from tests.support import SHARED, needs_real_data, program
from tests.tables.pdfs import texts

pytestmark = needs_real_data
PDFS = SHARED / "pdfs"
LOCKED = PDFS / "password--health_protected.pdf"


@pytest.mark.parametrize("name", ["multipage--statement.pdf", "scanned--statement.pdf"])
def test_the_statement_is_one_table(ready, name):
    true = parse_html((PDFS / "multipage--statement.html").read_bytes(), set())
    [found] = ready.extract(PDFS / name)
    assert (found.rows, found.columns) == (101, true.columns)
    if name.startswith("multipage"):
        assert texts(found) == texts(true)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("rotated--anticlockwise_table_1", [(13, 10)]),
        ("several--twotables_2", [(13, 8), (13, 8)]),
    ],
)
def test_ruled_tables_have_their_rows_and_columns(ready, name, sizes):
    assert [(table.rows, table.columns) for table in ready.extract(PDFS / f"{name}.pdf")] == sizes


def test_a_wide_table_on_a_turned_page_has_each_state_in_its_own_row(ready):
    [found] = ready.extract(PDFS / "rotated--nics-background-checks-2015-11-rotated.pdf")
    rows = {row[0]: row for row in texts(found) if row}
    assert rows["Alabama"][1:3] == ["18,870", "23,022"] and rows["Wyoming"][-1] == "5,017"


@pytest.mark.parametrize(
    ("page", "columns", "first", "totals", "turned"),
    [
        (1, 27, ["963", "439"], ["9237", "3396"], "Poll Book Totals"),
        (2, 19, ["15", "28"], ["132", "187"], "Abdul El-Sayed"),
        (3, 19, ["0", "0"], ["6", "4"], "Bill Gelineau"),
        (4, 11, ["321", "84"], ["2308", "938"], "Yes"),
    ],
)
def test_names_and_totals_outside_the_frame_belong_to_the_table(
    ready, page, columns, first, totals, turned
):
    [found] = ready.extract(PDFS / "header--vertical_header.pdf", pages=page)
    rows = {row[0]: row[1:3] for row in texts(found) if row}
    assert (found.columns, rows["Alcona"], rows["Totals"]) == (columns, first, totals)
    assert turned in {cell.text for cell in found.cells}
    body = [cell.text for cell in found.cells if cell.row >= 3 and cell.column and cell.text]
    assert all(text.isdigit() for text in body)


def test_a_table_does_not_take_the_last_row_of_one_just_above_it(ready):
    profile, findings = ready.extract(PDFS / "script--china.pdf")
    assert [(table.rows, table.columns) for table in (profile, findings)] == [(9, 2), (13, 10)]
    assert texts(profile)[-1][0] == "Production processes"
    assert [row[0] for row in texts(findings)[2:4]] == ["1. Code Awareness", "2. Forced Labor"]


def test_a_blank_page_has_no_table(ready):
    assert ready.extract(PDFS / "blank--empty.pdf") == []


def test_a_password_is_an_argument_or_a_variable(ready, cli, monkeypatch):
    with pytest.raises(InputError, match="needs a password"):
        ready.extract(LOCKED)
    assert len(ready.extract(LOCKED, password="userpass")) == 1
    monkeypatch.setenv("TRAINWRIGHT_PDF_PASSWORD", "guess")
    assert "the password is wrong" in " ".join(cli("extract", LOCKED).err.split())
    monkeypatch.setenv("TRAINWRIGHT_PDF_PASSWORD", "userpass")
    assert cli("extract", LOCKED).status == 0


def test_a_terminal_is_asked_for_the_password_and_does_not_show_it():
    ours, theirs = pty.openpty()
    command = [program("trainwright"), "extract", LOCKED]
    process = subprocess.Popen(command, stdin=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    shown = b""
    while b"Password:" not in shown:
        shown += os.read(ours, 1000)
    os.write(ours, b"userpass\n")
    assert process.wait(120) == 0
    assert b"userpass" not in os.read(ours, 10_000)
    os.close(ours)
    assert Path("predictions", f"{LOCKED.stem}.xlsx").exists()
