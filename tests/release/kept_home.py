"""Freezes what a release stores as a team works with it: `python -m tests.release.kept_home REF`.

Run it once for a release, with its commit. What an earlier release made is never made again. The
archive has the projects, a user's recipe, labels and drafts, the store, MLflow's database with a
hold, and its artifacts. It leaves out Dagster's logs and the wheel in each version, which is only a
copy of the release.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

from tests.release.keeping import KEPT
from tests.support import DAY, ROOT, answers, free_port, wait_for, write_project, write_rows
from tests.tables.pdfs import PRICES, pdf, table

PLACE = Path("/srv/trainwright")
"""Stored files name their places, so this one says nothing of a person's machine."""
TEAM = PLACE / "team"
ARCHIVE = "home.tar.xz"
_LEFT_OUT = ("dagster", "wheels", "__pycache__")
_DRAW = """
import pathlib
from ml.recipes.table.synthetic import generate
for seed in range(3):
    pathlib.Path(f"pile/{seed}.png").write_bytes(generate(500 + seed, simple=True)[0])
"""
_PREDICT = """
import json, trainwright
table = json.loads(trainwright.load_model("tables.yaml").predict("pile/0.png").to_json())
line = [trainwright.load_model(f"models:/line/{n}").predict(0.5) for n in (1, 2, 3)]
print(json.dumps({"table": table, "line": line}))
"""


def install(commit):
    """Returns the release's number. Processes that start from now on run it."""
    source, site = PLACE / "source", PLACE / "site"
    source.mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", site, source], check=True)
    (PLACE / "tmp").mkdir()
    os.environ.update(PYTHONPATH=str(site), TMPDIR=str(PLACE / "tmp"), TRAINWRIGHT_HOME="home")
    return next(site.glob("trainwright-*.dist-info")).stem.partition("-")[2]


def command(*arguments):
    return [sys.executable, PLACE / "site/bin/trainwright", *map(str, arguments)]


def trainwright(*arguments):
    subprocess.run(command(*arguments), check=True)


@contextmanager
def reviewing(project, file, *flags):
    """Gives a way to ask the server, and the address of the file's pages, less their number."""

    def ask(path, body=None):
        data, kind = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        return json.load(urllib.request.urlopen(urllib.request.Request(url + path, data, kind)))

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command("review", project, file, "--port", port, *flags)) as server:
        try:
            wait_for(lambda: answers(url), "the review page")
            yield ask, f"/pages/{wait_for(lambda: ask('/next')['id'], 'a page').partition('-')[0]}"
        finally:
            server.terminate()


def change(ask, page, *kinds):
    """Each change also types into the page's first cell."""
    for sequence, kind in enumerate(kinds):
        shown = ask(page)
        shown["sheet"]["tables"][0]["cells"][0]["text"] += "!"
        ask(f"{page}/{kind}", shown | {"writer": "kept", "sequence": sequence + 1})


def review(project):
    """A page is left in each state. `reviewed.json` is how they were then shown."""
    Path("pile/prices.pdf").write_bytes(pdf(*(table(PRICES[:n], 200) for n in range(3, 7))))
    with reviewing(project, "pile/0.png", "--test") as (ask, pages):
        change(ask, f"{pages}-1", "accept")
    with reviewing(project, "pile/prices.pdf") as (ask, pages):
        works = ["accept", "accept"], ["draft"], ["skip"], ["accept", "withdraw"]
        shown = {}
        for number, kinds in enumerate(works, 1):
            change(ask, page := f"{pages}-{number}", *kinds)
            shown |= {page: ask(page), f"{page}/versions": ask(f"{page}/versions")[:-1]}
    Path("reviewed.json").write_text(json.dumps(shown))


def make_labels():
    """In each way that the release writes them."""
    drawn = {"tables": [{"synthetic": 14, "simple": True}]}
    project = write_project(PLACE / "drawn.yaml", recipe="table", preset="smoke", sources=drawn)
    trainwright("check", project, "--export", "labels")
    Path("pile").mkdir()
    subprocess.run([sys.executable, "-c", _DRAW], check=True)
    own = {"sources": {"tables": {"path": "team/labels"}}, "options": {"init_from": "ready"}}
    review(write_project(PLACE / "review.yaml", recipe="table", **own))
    next(Path("labels").glob("????-??-??")).rename(f"labels/{DAY}")
    for image, kind in (("pile/1.png", "xlsx"), ("pile/2.png", "json")):
        copy = shutil.copy(image, "labels")
        trainwright("predict", "ready", copy, "--format", kind, "--out", "labels")


def work():
    make_labels()
    labels = {"tables": {"path": "labels"}}
    tables = write_project(Path("tables.yaml"), recipe="table", preset="smoke", sources=labels)
    trainwright("check", tables, "--export", "labels as read")
    trainwright("run", tables, "--date", DAY)
    shutil.copy(PLACE / "source/tests/toy_recipe.py", "line_recipe.py")
    write_rows(Path("rows/rows.csv"), range(61))
    for offset in (2.0, 1.0, 3.0):  # the second wins, and the third loses
        line = write_project(
            Path("line.yaml"),
            recipe="line_recipe.py:recipe",
            sources={"data": {"path": "rows"}},
            runtime={"isolate": False},
            steps={"model": {"offset": offset}},
        )
        trainwright("run", line, "--date", DAY)
    trainwright("promote", line, "--hold")
    Path("predicted.json").write_bytes(subprocess.check_output([sys.executable, "-c", _PREDICT]))


def freeze(archive):
    def impersonal(member):
        if Path(member.name).name not in _LEFT_OUT:
            return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with closing(sqlite3.connect("home/mlflow.db")) as database:
        database.execute("VACUUM")
    with tarfile.open(archive, "x:xz") as file:
        file.add(".", filter=impersonal)


if __name__ == "__main__":
    TEAM.mkdir(parents=True)
    os.chdir(TEAM)
    release = install(sys.argv[1])
    work()
    freeze(KEPT / release / ARCHIVE)
    shutil.rmtree(PLACE)
