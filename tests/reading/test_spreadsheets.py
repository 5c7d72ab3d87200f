import csv
import io
import shutil
import subprocess

import openpyxl
import pytest

from ml.reading.spreadsheets import csv_text, defused

RISKY = [
    ["x", "a;=1+1"],
    ["x", 'a;"=1+1";b'],
    ["a\t=1+1;", "b"],
    ["x", "a\n=1+1;b"],
    ["x", "a; @SUM(1)"],
    ["x", "a|+SUM(1)"],
]


def written(rows):
    return csv_text([defused(text) for text in row] for row in rows)


@pytest.mark.parametrize("separator", ",;\t|")
def test_no_cell_starts_a_formula_whatever_parts_the_fields(separator):
    rows = csv.reader(io.StringIO(written(RISKY)), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.lstrip(' "').startswith(tuple("=+@"))]


def test_signed_numbers_stay_and_cannot_run_on_into_a_formula():
    assert written([["-5", "a;-1,5;b", "x - y"]]) == '-5,"a;-1,5;b",x - y\r\n'
    assert written([["-5", "3+SUM(1)"]]) == '"-5","3+SUM(1)"\r\n'


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_spreadsheet_that_expects_semicolons_finds_no_formula(tmp_path):
    (tmp_path / "bare.csv").write_text(csv_text(RISKY))
    (tmp_path / "guarded.csv").write_text(written(RISKY))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    converting = ["--headless", "--infilter=CSV:59,34,76", "--convert-to", "xlsx"]
    subprocess.run(
        ["soffice", profile, *converting, "bare.csv", "guarded.csv"], cwd=tmp_path, check=True
    )

    def formulas(name):
        sheet = openpyxl.load_workbook(tmp_path / name).active
        return [cell.value for row in sheet for cell in row if cell.data_type == "f"]

    assert formulas("bare.xlsx") and not formulas("guarded.xlsx")
