"""Each feature through each interface, beside the plain cost of its work.

Usage: interfaces.py NEW PDFS [PATTERN...]

PDFS is a folder of PDFs with text, whose pages are taken in turn. The other inputs are made up.
Each row is measured on a small input, and on one of ten times the usual size, which `Size` has.
A pattern, such as `extract.*large`, chooses the rows whose first three columns match it.

Command, Python and Dagster are whole processes. HTTP is the requests to a server that is running,
and its plain cost leaves out the start too. The gap is our CPU time over the plain one, which
`plain.py` has. A project's champion is looked up in MLflow only by the first row that needs it.
What the programs say goes to `programs.log` and `servers.log`.
"""

import base64
import compileall
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, chdir
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import pyarrow.parquet as pq
import pypdfium2
from dataset_scaling import write_tables
from measuring import PROGRAM, Measured, new_folder, program, watched
from piles import ruled_table, write_pile
from retraining import FILE, WEEKLY, clicks, write_days, write_project
from serving import running, starting, until

from ml.engine.base.process import set_library_defaults
from ml.engine.project.state import State
from ml.recipes.table.synthetic import generate
from pipelines.orchestration.instance import open_instance


class Size(NamedTuple):
    pages: int
    """Of one PDF."""
    singles: int
    """Invoices, or images of tables."""
    scans: int
    pile: int
    """Pages to review."""
    labels: int
    rows: int
    days: int
    versions: int
    files: int


SIZES = {
    "small": Size(1, 1, 1, 10, 20, 2000, 10, 1, 100),
    "large": Size(100, 50, 10, 500, 2000, 200_000, 300, 200, 100_000),
}
BATCH, IN_A_REQUEST = 1024, 500
HEADERS = ("Item", "Quantity", "Price", "Amount")
SCHEMA = {"columns": {"item": {}, "amount": {"type": "number"}}}
UNSEEN = 10**7  # the first number of the made-up tables


class Bench:
    """The inputs of one size, each made in the working folder when it is first asked for."""

    def __init__(self, size: Size, pdfs: list[Path], exits: ExitStack) -> None:
        self.size, self._pdfs = size, pdfs
        self._log = exits.enter_context(Path("programs.log").open("a"))  # noqa: SIM115
        self.python = cache(self._python)
        self._home = Path("home").resolve()
        os.environ["TRAINWRIGHT_HOME"] = str(self._home)

    def command(self, *arguments: object) -> Measured:
        return program(self._home, PROGRAM, *arguments, log=self._log)

    def _python(self, *arguments: object) -> Measured:
        script = Path(__file__).with_name("plain.py")
        return program(self._home, sys.executable, script, *arguments, log=self._log)

    def job(self, file: Path, kind: str, home: str = "home") -> Measured:
        """As the daemon of `trainwright ui` starts it."""
        folder = Path(home).resolve()
        with open_instance(folder):
            words = ["env", f"DAGSTER_HOME={folder}/dagster", f"TRAINWRIGHT_PROJECTS={file}"]
        words += [PROGRAM.with_name("dagster"), "job", "execute", "-m", "trainwright._ui"]
        tags = {"dagster/partition": self.last_day} if kind == "train" else {}
        words += ["-j", f"{file.stem}_{kind}", "--tags", json.dumps(tags)]
        return program(folder, *words, log=self._log)

    def inbox(self, folder: str, **settings: str) -> Measured:
        predict = {"input": folder, "out": f"from-{folder}", **settings}
        measured = self.job(self.table_project(f"inbox_{folder}", predict=predict), "predict")
        assert any(Path(predict["out"]).glob("[!.]*"))
        return measured

    def http(self, model: object, route: str, bodies: Iterable[bytes]) -> Measured:
        bodies = list(bodies)
        with running([PROGRAM, "serve", model], route) as server:
            measured = watched(lambda: str({answer.status for answer in server.send(bodies)}))
        assert measured.output == "{200}", measured.output
        return measured

    def first_answer(self, route: str, sign: str, *arguments: object) -> Measured:
        def start() -> str:
            server = exits.enter_context(starting([PROGRAM, *arguments], ""))
            until(lambda: re.search(sign, server.get(route)), 300)
            return ""

        with ExitStack() as exits:
            return watched(start)

    def table_project(self, name: str, **settings: object) -> Path:
        project = {"recipe": "table", "options": {"init_from": "ready"}, **settings}
        (file := Path(f"{name}.yaml")).write_text(json.dumps(project))
        return file

    @cached_property
    def report(self) -> str:
        write_pile(Path("report"), self._pdfs, 1, self.size.pages)
        return "report"

    @cached_property
    def pile(self) -> str:
        write_pile(Path("pile"), self._pdfs, self.size.pile // 10, 10)
        return "pile"

    @cached_property
    def scans(self) -> str:
        Path("scans").mkdir()
        pdf = pypdfium2.PdfDocument(Path(self.report, "0.pdf"))
        for number in range(self.size.scans):
            pdf[number].render(200 / 72, grayscale=True).to_pil().save(f"scans/{number}.jpg")
        return "scans"

    @cached_property
    def invoices(self) -> str:
        Path("items.yaml").write_text(json.dumps(SCHEMA))
        write_pile(Path("invoices"), [ruled_table(12, 4, 0, HEADERS)], self.size.singles, 1)
        return "invoices"

    @cached_property
    def images(self) -> str:
        Path("images").mkdir()
        for number in range(self.size.singles):
            Path(f"images/{number}.png").write_bytes(generate(UNSEEN + number)[0])
        return "images"

    @cached_property
    def labelled(self) -> Path:
        write_tables(Path("labels"), self.size.labels)
        return self.table_project("labelled", sources={"tables": {"path": "labels"}})

    @cached_property
    def many_files(self) -> Path:
        """`plan` only lists and hashes, so the contents need not be tables."""
        for number in range(self.size.files):
            drop = Path(f"many/2026-02-{number % 20 + 1:02}")
            drop.mkdir(parents=True, exist_ok=True)
            (drop / f"{number}{('.xml', '.jpg')[number // 20 % 2]}").write_text(str(number))
        time.sleep(2)  # the hash of a file that is newer is not remembered
        file = self.table_project("many", sources={"tables": {"path": "many"}})
        self.command("run", file, "--select", "tables")
        return file

    @cached_property
    def last_day(self) -> str:
        train = {"train": {"epochs": 1, "batch_size": BATCH}}
        predict = {"input": "new", "out": "from-new", "format": "parquet"}
        write_project(WEEKLY | {"test_days": 1}, train, 365, schedule="0 2 * * 0", predict=predict)
        return str(write_days(range(self.size.days), self.size.rows // self.size.days))

    @cached_property
    def new_rows(self) -> str:
        Path("new").mkdir()
        pq.write_table(clicks(self.size.days, self.size.rows), "new/rows.parquet")
        return "new/rows.parquet"

    @cached_property
    def trained(self) -> Measured:
        return self.command("run", FILE, "--date", self.last_day, "--json")

    @property
    def ranker(self) -> str:
        return self.trained.json["steps"]["model"]["path"]

    @cached_property
    def project(self) -> Path:
        """With a champion. Its other versions are entries in MLflow with the same tags."""
        assert self.trained.json["promoted"]
        client = State.from_environment().tracker.client
        first = client.get_model_version(FILE.stem, "1")
        for _ in range(self.size.versions - 1):
            client.create_model_version(FILE.stem, first.source, first.run_id, first.tags)
        time.sleep(2)  # MLflow's answers are not remembered while its database is newer
        return FILE

    def on_last_day(self, name: str) -> Measured:
        return self.command(name, self.project, "--date", self.last_day)

    @cached_property
    def idle(self) -> Measured:
        """Dagster's database has changed since the last run, as it does under a daemon."""
        self.idle_job  # noqa: B018
        return self.on_last_day("run")

    @cached_property
    def planned(self) -> Measured:
        return self.on_last_day("plan")

    @cached_property
    def idle_job(self) -> Measured:
        return self.job(self.project, "train")


def contents(folder: str) -> list[bytes]:
    return [file.read_bytes() for file in sorted(Path(folder).iterdir())]


def requests(inputs: list[Any], count: int) -> Iterable[bytes]:
    for start in range(0, len(inputs), count):
        yield json.dumps({"inputs": inputs[start : start + count]}, default=str).encode()


def features(b: Bench) -> dict[str, tuple[Callable[[], Any], dict[str, Callable[[], Measured]]]]:
    """For each, the arguments of its plain cost, and its interfaces."""

    def encoded_images() -> Iterable[bytes]:
        return requests([base64.b64encode(own).decode() for own in contents(b.images)], 1)

    def records() -> Iterable[bytes]:
        return requests(pq.read_table(b.new_rows).to_pylist(), IN_A_REQUEST)

    def review() -> Measured:
        file = b.table_project("review", sources={"tables": {"path": "reviewed"}})
        return b.first_answer("/next", r'"id": ?"', "review", file, b.pile)

    def no_work() -> list[str]:
        return ["python_start"]

    def with_mlflow() -> list[str]:
        return ["import_only", "mlflow"]

    schema_route = "/extract?" + urlencode({"schema": json.dumps(SCHEMA), "format": "csv"})
    return {
        "help": (no_work, {"command": lambda: b.command("--help")}),
        "extract": (
            lambda: ["pdfium_text", b.report],
            {
                "command": lambda: b.command("extract", b.report),
                "Python": lambda: b.python("extract", b.report),
                "HTTP": lambda: b.http("ready", "/extract", contents(b.report)),
                "Dagster": lambda: b.inbox(b.report, format="xlsx"),
            },
        ),
        "extract scans": (
            lambda: ["pillow_decode", b.scans],
            {"command": lambda: b.command("extract", b.scans, "--out", "from-scans")},
        ),
        "extract schema": (
            lambda: ["pdfium_text", b.invoices],
            {
                "command": lambda: b.command("extract", b.invoices, "--schema", "items.yaml"),
                "Python": lambda: b.python("extract_rows", b.invoices, "items.yaml"),
                "HTTP": lambda: b.http("ready", schema_route, contents(b.invoices)),
                "Dagster": lambda: b.inbox(b.invoices, schema="items.yaml"),
            },
        ),
        "predict tables": (
            lambda: ["pillow_decode", b.images],
            {
                "command": lambda: b.command("predict", "ready", b.images),
                "Python": lambda: b.python("predict_tables", b.images),
                "HTTP": lambda: b.http("ready", "/predict", encoded_images()),
                "Dagster": lambda: b.inbox(b.images),
            },
        ),
        "review": (lambda: ["pdfium_text", b.pile], {"command": review}),
        "serve": (
            lambda: ["import_only", "fastapi", "uvicorn", "onnxruntime"],
            {"command": lambda: b.first_answer("/health", "ready", "serve", "ready")},
        ),
        "export": (no_work, {"command": lambda: b.command("export", "ready", "--out", "onnx")}),
        "table dataset": (
            lambda: b.labelled and ["pillow_decode", "labels/train"],
            {"command": lambda: b.command("run", b.labelled, "--select", "dataset")},
        ),
        "check": (
            lambda: b.labelled and ["pillow_decode", "labels/train"],
            {"command": lambda: b.command("check", b.labelled)},
        ),
        "train": (
            lambda: ["torch_loop", b.ranker, "data", BATCH],
            {
                "command": lambda: b.trained,
                "Dagster": lambda: b.last_day and b.job(FILE, "train", "other-home"),
            },
        ),
        "predict rows": (
            lambda: ["torch_loop", b.ranker, b.new_rows],
            {
                "command": lambda: b.command("predict", b.project, b.new_rows, "--format=parquet"),
                "Python": lambda: b.python("predict_rows", b.project, b.new_rows),
                "HTTP": lambda: b.http(b.project, "/predict", records()),
                "Dagster": lambda: b.new_rows and b.job(b.project, "predict"),
            },
        ),
        "plan": (with_mlflow, {"command": lambda: b.planned}),
        "repeated plan": (no_work, {"command": lambda: b.planned and b.on_last_day("plan")}),
        "idle run": (
            lambda: ["import_only", "dagster", "mlflow"],
            {"Dagster": lambda: b.idle_job, "command": lambda: b.idle},
        ),
        "repeated run": (no_work, {"command": lambda: b.idle and b.on_last_day("run")}),
        "plan files": (
            lambda: b.many_files and ["file_times", "many"],
            {"command": lambda: b.command("plan", b.many_files)},
        ),
        "status": (with_mlflow, {"command": lambda: b.command("status", b.project)}),
        "promote": (with_mlflow, {"command": lambda: b.command("promote", b.project)}),
        "gc": (with_mlflow, {"command": lambda: b.project and b.command("gc")}),
    }


def main(new: str, pdfs: str, *patterns: str) -> None:
    set_library_defaults()
    for package in ("ml", "pipelines", "trainwright"):  # as an install has them
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    work, sources = new_folder(new), sorted(Path(pdfs).resolve().glob("*.pdf"))
    line = "{:32} {:>8} {:>8} {:>8}  {:14} {:>8} {:>7}".format
    print(line("", "seconds", "CPU s", "peak GB", "plain", "CPU s", "gap"))
    for size in SIZES:
        (work / size).mkdir()
        with chdir(work / size), ExitStack() as exits:
            bench = Bench(SIZES[size], sources, exits)
            for feature, (plain, interfaces) in features(bench).items():
                for interface, measure in interfaces.items():
                    name = f"{feature} {interface} {size}"
                    if re.search("|".join(patterns), name):
                        ours, bare = measure(), bench.python(*plain())
                        cost = bare.json if interface == "HTTP" else bare.cpu_seconds
                        own = (f"{n:.2f}" for n in (ours.seconds, ours.cpu_seconds, ours.peak_gb))
                        gap = f"{ours.cpu_seconds / cost:.1f}"
                        print(line(name, *own, plain()[0], f"{cost:.3f}", gap), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) >= 3 else sys.exit(__doc__)
