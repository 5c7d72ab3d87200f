import pytest
from playwright.sync_api import sync_playwright

from tests.engine.running.test_gate import gate
from tests.services.test_ui import CHROMIUM, OFFLINE

INSIDE_MLFLOW = 514  # pixels, in a window of 1280
FIGURE = "<figure><table><tr><td>Depreciation<td>1,234,567.89<td>Amortisation</table></figure>"
TOPS = "all => all.map(each => each.getBoundingClientRect().top)"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_two_versions_stay_side_by_side_inside_mlflow(tmp_path):
    gate(tmp_path, [0.5])
    text = gate(tmp_path, [0.4, 0.9]).page.file.read_text("utf-8")
    text = text.replace('class="panels">', f'class="panels">{FIGURE * 4}', 1)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.set_content(text.replace("even/score", "spanning/exact_structure"))
        for width, rows in ((INSIDE_MLFLOW, 2), (1440, 1)):
            page.set_viewport_size({"width": width, "height": 800})
            tops = page.locator("figure").evaluate_all(TOPS)
            assert tops[1] == tops[2] and len(set(tops)) == rows
            assert page.evaluate("document.documentElement.scrollWidth") <= width
