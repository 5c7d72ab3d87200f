"""The docs of `serve` in a browser that can reach nothing else."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from pipelines.serving.guards import TOKEN_VARIABLE
from tests.pipelines.serving.served import Served
from tests.services.test_ui import CHROMIUM, OFFLINE
from tests.tables.pdfs import pdf, report


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_person_gives_the_token_and_tries_a_document(tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "sesame")
    Path("report.pdf").write_bytes(pdf(report()))
    shots, asked = Path(os.environ.get("TRAINWRIGHT_TEST_SCREENSHOTS", tmp_path)), []
    expect.set_options(timeout=60_000)
    with Served("ready", tmp_path) as served, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(60_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{served.url}/docs")
        routes = page.locator(".opblock-summary-path")
        expect(routes).to_have_text(["/health", "/predict", "/extract", "/metrics"])
        page.locator("button.authorize").click()
        page.locator(".modal-ux input").fill("sesame")
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux .btn-done").click()
        routes.nth(2).click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("input[type=file]").first.set_input_files("report.pdf")
        page.get_by_role("button", name="Execute").click()
        answer = page.locator(".live-responses-table")
        expect(answer).to_be_visible()
        page.screenshot(path=shots / "serving-docs.png", full_page=True)
        assert "Office chair" in answer.inner_text()
        browser.close()
    assert all(url.removeprefix("blob:").startswith(served.url) for url in asked)
