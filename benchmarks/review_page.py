"""How soon the review page shows its first table, and an edit.

Usage: review_page.py NEW_FOLDER [PDFS]

It needs Chromium. The pile has 500 pages: those of the PDFs in that folder, or else made-up ones.
"""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
from measuring import PROGRAM, new_folder, report, trainwright
from piles import ruled_table, write_pile
from playwright.sync_api import Page, sync_playwright

PAGES, IN_A_FILE, ROWS, COLUMNS, PORT = 500, 10, 100, 20, 3177
PROJECT = """recipe: table
options: {init_from: ready}
sources: {tables: {path: tables}}
"""
EDITS = {
    "type": ["x", "Enter"],
    "merge": ["Shift+ArrowRight", "Alt+m"],
    "split_row": ["Alt+r"],
    "join_rows": ["Alt+j"],
    "split_column": ["Alt+Shift+r"],
    "delete_column": ["Alt+Shift+x"],
    "clear_all": ["Control+a", "Delete"],
}
# From a key's own time stamp until the frame after it has been painted.
TIMING = """() => addEventListener("keydown", (event) => {
    window.shown = new Promise((resolve) => requestAnimationFrame(() => {
        const channel = new MessageChannel();
        channel.port1.onmessage = () => resolve(performance.now() - event.timeStamp);
        channel.port2.postMessage(0);
    }));
}, true)"""


@contextmanager
def first_table(page: Page, work: Path, pile: str) -> Iterator[dict[str, float]]:
    """The seconds from the command until the table is on the screen, and its CPU seconds."""
    command = [PROGRAM, "review", work / "p.yaml", work / pile, "--port", str(PORT)]
    environment = {**os.environ, "TRAINWRIGHT_HOME": str(work / "home")}
    page.goto("about:blank")
    started = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    ) as server:
        try:
            assert server.stdout and any(b"Ctrl-C" in line for line in server.stdout)
            page.goto(f"http://127.0.0.1:{PORT}")
            page.locator("#cells td").first.wait_for(timeout=120_000)
            seconds, root = time.monotonic() - started, psutil.Process(server.pid)
            cpu = sum(sum(own.cpu_times()[:4]) for own in (root, *root.children()))
            yield {"seconds": round(seconds, 2), "cpu": round(cpu, 2)}
        finally:
            server.terminate()


def seconds_to_first_table(page: Page, work: Path) -> list[dict[str, float]]:
    seconds = []
    for _ in range(3):
        with first_table(page, work, "pile") as own:
            seconds.append(own)
    return seconds


def edit_milliseconds(page: Page) -> dict[str, dict[str, int]]:
    """Medians of five. `cpu` is the time of the browser's main thread."""
    browser = page.context.new_cdp_session(page)
    browser.send("Performance.enable", {"timeDomain": "threadTicks"})

    def worked() -> float:
        metrics = browser.send("Performance.getMetrics")["metrics"]
        return 1000 * next(own["value"] for own in metrics if own["name"] == "TaskDuration")

    def timed(*keys: str) -> tuple[float, float]:
        for key in keys:
            before = worked()
            page.keyboard.press(key)
            times = page.evaluate("window.shown"), worked() - before
        page.locator("#cells .stale").first.wait_for(state="detached", timeout=120_000)
        page.locator("#state", has_text="Draft saved").wait_for()
        return times

    page.evaluate(TIMING)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in (*EDITS, "undo")}
    for _, (name, keys) in itertools.product(range(5), EDITS.items()):
        page.locator("#cells td").nth(2 * COLUMNS + 2).click()
        times[name].append(timed(*keys))
        times["undo"].append(timed("Control+z"))
    return {
        name: {kind: round(median(t[n] for t in own)) for n, kind in enumerate(("shown", "cpu"))}
        for name, own in times.items()
    }


def main(folder: str, pdfs: str | None = None) -> None:
    work = new_folder(folder)
    (work / "p.yaml").write_text(PROJECT)
    sources = sorted(Path(pdfs).glob("*.pdf")) if pdfs else [ruled_table(20, 6, 0)]
    write_pile(work / "pile", sources, PAGES // IN_A_FILE, IN_A_FILE)
    (work / "large.pdf").write_bytes(ruled_table(ROWS, COLUMNS, 1))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        report(first_table_seconds=seconds_to_first_table(page, work), load=os.getloadavg()[0])
        with first_table(page, work, "large.pdf"):
            size = page.locator("#size").inner_text()
            report(size=size, edit_milliseconds=edit_milliseconds(page), load=os.getloadavg()[0])
        # A champion is looked up in MLflow, which takes time to import.
        untrained = {"max_steps": 0}
        quick = ["preset=smoke", "sources.tables=[{synthetic: 12}]"]
        quick += [f"steps.{step}.train={untrained}" for step in ("structure", "cell")]
        trainwright(work / "home", "run", work / "p.yaml", *(f"--set={own}" for own in quick))
        trainwright(work / "home", "promote", work / "p.yaml", "--version", 1)
        report(with_a_champion=seconds_to_first_table(page, work), load=os.getloadavg()[0])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
