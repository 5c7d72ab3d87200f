"""`serve ready`, where nothing but the small install's libraries can be imported."""

import base64
import io
import json
import os
import zipfile
from pathlib import Path

import openpyxl
import pytest

from pipelines.serving.guards import MAX_REQUEST_BYTES
from tests.pipelines.serving.served import Served, said
from tests.recipes.table.test_export import HEAVY
from tests.release.keeping import KEPT
from tests.support import needs_real_data, wait_for
from tests.tables.pdfs import PRICES, pdf, prose, report
from tests.tables.test_real_documents import LOCKED

REPORT = pdf(report(), report())
SCHEMA = "columns: {item: {headers: [Item]}, amount: {headers: [Amount], type: number}}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({HEAVY}))"
    )
    (folder / "report.pdf").write_bytes(REPORT)
    (folder / "items.yaml").write_text(SCHEMA)
    variables = os.environ | {"PYTHONPATH": str(folder), "TRAINWRIGHT_HOME": str(folder / "home")}
    with Served("ready", folder, cwd=folder, env=variables) as served:
        yield served
    assert "Traceback" not in served.log.read_text()


def extract(served, query="", document=REPORT, **parts):
    return served.ask("POST", f"/extract?{query}", **(parts or {"data": document}))


def test_a_body_or_a_form_gives_what_the_command_does(served, cli):
    Path("report.pdf").write_bytes(REPORT)
    expected = json.loads(cli("extract", "report.pdf", "--format", "json", "--out", "-").out)
    assert len(expected["tables"]) == 2
    assert extract(served).json() == expected | {"version": None}
    assert extract(served, files={"file": REPORT}).json() == expected | {"version": None}
    text = cli("extract", "report.pdf", "--pages", "2", "--no-join", "--out", "-").out
    assert extract(served, "format=csv&pages=2&no-join").text.splitlines() == text.splitlines()
    assert served.health() == {"model": "ready", "version": None}


def test_flags_choose_and_formats_come_as_one_file(served):
    [table] = extract(served, "area=2:72,200,302,320").json()["tables"]
    assert (table["parts"][0]["page"], table["columns"]) == (2, 2)
    workbook = extract(served, "format=xlsx&pages=1-9&title=bought")
    assert openpyxl.load_workbook(io.BytesIO(workbook.content)).sheetnames[-1].endswith("(2)")
    assert "only 2 pages" in json.loads(workbook.headers["Trainwright-Warnings"])[0]
    several = extract(served, "format=png&format=md&pages=1")
    names = zipfile.ZipFile(io.BytesIO(several.content)).namelist()
    assert names == ["tables-page-1.png", "tables.md"]
    assert several.headers["Content-Type"] == "application/zip"


def test_a_schema_is_sent_along(served):
    form = extract(
        served, "format=csv&pages=1", files={"file": ("ä.pdf", REPORT), "schema": SCHEMA}
    )
    assert form.text.splitlines()[:2] == [
        "item,amount,source,page,doubt",
        "Office chair,5292.16,ä.pdf,1,",
    ]
    query = served.ask("POST", "/extract", data=REPORT, params={"schema": SCHEMA, "pages": 1})
    assert openpyxl.load_workbook(io.BytesIO(query.content)).active.max_row == len(PRICES)


@needs_real_data
def test_a_password_is_a_form_field(served):
    file = {"file": LOCKED.read_bytes()}
    status, cause = said(extract(served, files=file))
    assert status == 422 and "form field `password`" in cause
    assert len(extract(served, files=file, data={"password": "userpass"}).json()["tables"]) == 1


def test_predict_takes_images_in_base64(served, ready):
    image = (KEPT / "0.2.0/table.png").read_bytes()
    answer = served.predict(base64.b64encode(image).decode()).json()
    assert answer == {"predictions": [ready.predict(image).to_html()], "version": None}


@pytest.mark.parametrize(
    ("query", "document", "cause"),
    [
        ("", b"", "the file is empty"),
        ("", REPORT[:300], "damaged"),
        ("pages=9", REPORT, "it has only 2 pages"),
        ("pages=x", REPORT, "pages are named like"),
        ("title=(", REPORT, "no regular expression"),
        ("format=doc", REPORT, "should be one of xlsx"),
        ("format=parquet", REPORT, "pip install pandas pyarrow"),
        ("no_join=perhaps", REPORT, "'no_join' should be a valid boolean"),
        ("format=xlsx", pdf(prose(90)), "no table was found"),
        ("schema=columns: {Weight: }&pages=1", REPORT, "Weight"),
        # The server has these files in its own folder.
        ("", b"report.pdf", "it is not a PDF"),
        ("schema=items.yaml", REPORT, "schema: it should have `columns`"),
        ("file=report.pdf", b"", "the parameter 'file' is none of format,"),
        ("model=ready", REPORT, "the parameter 'model' is none of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause(served, query, document, cause):
    status, detail = said(extract(served, query, document))
    assert status == 422 and cause in detail


def test_a_name_is_never_opened(served):
    assert "upload the document" in said(extract(served, files={"file": (None, "report.pdf")}))[1]
    for name in (KEPT / "0.2.0/table.png", f"{served.url}/static-offline-docs/favicon.png"):
        assert served.predict(str(name)).status_code == 422


def test_too_large_a_request_is_refused_whether_or_not_it_says_its_size(served):
    with served.begin("/extract", f"Content-Length: {MAX_REQUEST_BYTES + 1}") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    megabytes = (bytes(1_000_000) for _ in range(MAX_REQUEST_BYTES // 1_000_000 + 1))
    status, cause = said(served.ask("POST", "/predict", data=megabytes))
    assert status == 413 and "200,000,000 bytes" in cause
    assert served.metric("requests_total", route="/predict", status="413") == 1


def test_a_web_page_from_elsewhere_may_not_ask(served):
    def status(**headers):
        return served.ask("GET", "/health", headers).status_code

    assert status(Origin=served.url) == status(Host=f"localhost:{served.port}") == 200
    assert status(Origin="http://other.example") == status(Host="other.example") == 403


def test_a_document_that_loses_its_worker_fails_alone(served):
    wait_for(lambda: served.metric("workers_ready") == served.metric("workers"), "the workers")
    spent = {worker: sum(worker.cpu_times()[:2]) for worker in served.workers()}
    long = pdf(*[report()] * 400)
    with served.begin("/extract", f"Content-Length: {len(long)}") as connection:
        connection.sendall(long)
        [busy] = wait_for(
            lambda: [w for w in spent if sum(w.cpu_times()[:2]) > spent[w] + 0.5], "its worker"
        )
        busy.kill()
        assert len(extract(served).json()["tables"]) == 2
        assert connection.recv(12) == b"HTTP/1.1 422"
    assert served.metric("workers_replaced") == 1
