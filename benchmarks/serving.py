"""`trainwright serve` under load from 16 clients.

Usage: serving.py ranking NEW [REQUESTS]      /predict: its pace against `mlflow models serve`, a
                                              promotion and a rollback, and memory
       serving.py table NEW PDF [REQUESTS]    /extract of that PDF: the same but for the pace
       serving.py extract NEW PDFS            /extract against the command, on a folder of PDFs

The two versions have full-sized networks and hardly any training. Memory is watched over REQUESTS,
by default 10,000, of which every tenth is bad. CPU seconds count all of a server's processes.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pypdfium2
from measuring import PROGRAM, command, new_folder, report

from ml.cores import usable_cores
from ml.engine.base.process import set_library_defaults
from ml.engine.project.state import State

CLIENTS = 16
ROUNDS, ROUND_SECONDS = 3, 3
PROJECTS = {
    "ranking": {
        "sources": {"rows": {"synthetic": 2000}},
        "steps": {"train": {"train": {"epochs": 1}}},
    },
    "table": {"preset": "smoke", "options": {"init_from": "ready"}},
}


class Answer(NamedTuple):
    status: int
    """0 if none came."""
    version: int | None
    time: float


class Server:
    def __init__(self, process: subprocess.Popen[bytes], port: int, route: str) -> None:
        self._process, self._root = process, psutil.Process(process.pid)
        self.port, self._route = port, route

    def family(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self.family())

    def megabytes(self) -> int:
        return round(sum(process.memory_info().rss for process in self.family()) / 1e6)

    def get(self, route: str) -> str:
        if self._process.poll() is not None:
            sys.exit("the server has ended; see servers.log")
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", route)
            return connection.getresponse().read().decode()
        return ""

    def send(self, bodies: Iterable[bytes], answers: list[Answer] | None = None) -> list[Answer]:
        """Each client takes the next body as soon as it has its answer."""
        bodies, heard, turn = iter(bodies), [] if answers is None else answers, threading.Lock()

        def next_body() -> bytes | None:
            with turn:
                return next(bodies, None)

        def client(_: int) -> None:
            with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
                heard.extend(self._ask(connection, body) for body in iter(next_body, None))

        with ThreadPoolExecutor(CLIENTS) as threads:
            list(threads.map(client, range(CLIENTS)))
        return heard

    def _ask(self, connection: HTTPConnection, body: bytes) -> Answer:
        try:
            connection.request("POST", self._route, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            content, is_json = response.read(), "json" in response.headers.get_content_type()
            version = json.loads(content).get("version") if is_json else None
            return Answer(response.status, version, time.monotonic())
        except (OSError, HTTPException):
            connection.close()
            return Answer(0, None, time.monotonic())


@contextmanager
def starting(arguments: list[object], route: str, **variables: str) -> Iterator[Server]:
    """It listens on loopback, at a free port, and may not answer yet."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [*map(str, arguments), "--port", str(port)]
    with Path("servers.log").open("a") as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, env=os.environ | variables)
    server = Server(process, port, route)
    try:
        yield server
    finally:
        for each in server.family():
            with suppress(psutil.Error):
                each.terminate()
        process.wait()


@contextmanager
def running(arguments: list[object], route: str, **variables: str) -> Iterator[Server]:
    with starting(arguments, route, **variables) as server:
        until(lambda: server.get("/health"), 300)
        settle(server)
        yield server


def until(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("it took too long; see servers.log")
        time.sleep(0.1)


def settle(server: Server) -> None:
    """Until all its workers have started."""
    before = -1.0
    while (spent := server.cpu_seconds()) > before + 0.1:
        before = spent
        time.sleep(1)


def two_versions(recipe: str) -> Path:
    file = Path("served.yaml")
    for seed in (0, 1):
        settings = {"recipe": recipe, "seed": seed, "runtime": {"isolate": False}}
        file.write_text(json.dumps(settings | PROJECTS[recipe]))
        command("run", file)
    point_at(1)
    return file


def point_at(version: int) -> None:
    """As `promote` does, but at a known moment."""
    registry = State.from_environment().tracker.client
    registry.set_registered_model_alias("served", "champion", str(version))


def for_a_while(body: bytes, seconds: float) -> Iterator[bytes]:
    end = time.monotonic() + seconds
    return takewhile(lambda _: time.monotonic() < end, repeat(body))


def pace(servers: dict[str, Server], body: bytes) -> dict[str, Any]:
    """They take turns, so that other load on the machine meets both."""
    totals: dict[str, Counter[str]] = {name: Counter() for name in servers}
    for is_counted in (False, *[True] * ROUNDS):
        for name, server in servers.items():
            started, spent = time.monotonic(), server.cpu_seconds()
            answers = server.send(for_a_while(body, ROUND_SECONDS if is_counted else 1))
            if is_counted:
                totals[name].update(
                    answered=sum(answer.status == 200 for answer in answers),
                    failed=sum(answer.status != 200 for answer in answers),
                    seconds=time.monotonic() - started,
                    cpu=server.cpu_seconds() - spent,
                )
    return {
        name: {
            "requests_a_second": round(own["answered"] / own["seconds"]),
            "requests_a_cpu_second": round(own["answered"] / own["cpu"]),
            "failed": own["failed"],
        }
        for name, own in totals.items()
    }


def switching(server: Server, body: bytes) -> dict[str, Any]:
    """Seconds from the alias's move until the last answer of the version before."""
    answers: list[Answer] = []
    done, seconds = threading.Event(), {}
    with ThreadPoolExecutor(1) as thread:
        thread.submit(server.send, takewhile(lambda _: not done.is_set(), repeat(body)), answers)
        try:
            for name, version in (("promotion", 2), ("rollback", 1)):
                time.sleep(2)
                moved = time.monotonic()
                point_at(version)
                until(lambda v=version: {a.version for a in answers[-2 * CLIENTS :]} == {v}, 120)
                last = max(answer.time for answer in list(answers) if answer.version != version)
                seconds[f"{name}_seconds"] = round(last - moved, 1)
        finally:
            done.set()
    return seconds | {"requests": len(answers), "failed": sum(a.status != 200 for a in answers)}


def memory(server: Server, good: Callable[[int], bytes], bad: list[bytes], count: int) -> Any:
    """After each tenth of the requests."""
    settle(server)
    statuses, sizes = Counter[int](), [server.megabytes()]
    for start in range(0, count, count // 10):
        numbers = range(start, start + count // 10)
        bodies = (bad[n // 10 % len(bad)] if n % 10 == 9 else good(n) for n in numbers)
        statuses.update(answer.status for answer in server.send(bodies))
        sizes.append(server.megabytes())
    return {"statuses": statuses, "megabytes": sizes}


def ranking(requests: str = "10000") -> None:
    from ml.recipes.ranking.dataset import impression

    def row(number: int, **changes: object) -> bytes:
        return json.dumps({"inputs": [impression(10**6 + number) | changes]}).encode()

    file = two_versions("ranking")
    peer = [PROGRAM.with_name("mlflow"), "models", "serve", "-m", "models:/served/1"]
    peer += ["--env-manager", "local", "--workers", usable_cores()]
    variables = {
        "MLFLOW_TRACKING_URI": State.from_environment().tracker.uri,
        "PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}",
        "OMP_NUM_THREADS": "1",  # as our workers have it
    }
    with running([PROGRAM, "serve", file], "/predict") as ours:
        with running(peer, "/invocations", **variables) as theirs:
            report(pace=pace({"serve": ours, "mlflow models serve": theirs}, row(0)))
        report(switching=switching(ours, row(0)))
        bad = [row(0)[:-9], row(0, followers="many"), b'{"inputs": [{}]}', os.urandom(100_000)]
        report(memory=memory(ours, row, bad, int(requests)))


def table(pdf: Path, requests: str = "10000") -> None:
    document = pdf.read_bytes()
    bad = [document[:300], b"", os.urandom(100_000), b"\x89PNG\r\n\x1a\n" + bytes(999)]
    with running([PROGRAM, "serve", two_versions("table")], "/extract") as server:
        report(switching=switching(server, document))
        report(memory=memory(server, lambda _: document, bad, int(requests)))


def extract(pdfs: Path) -> None:
    """The command's time for one blank page is taken off, so neither side pays for its start."""

    def timed(*inputs: Path) -> tuple[float, float]:
        started, spent = time.monotonic(), sum(os.times()[2:4])
        words = [PROGRAM, "extract", *inputs, "--format", "json"]
        subprocess.run(words, check=True, capture_output=True)
        return time.monotonic() - started, sum(os.times()[2:4]) - spent

    def rates(seconds: float, cpu: float) -> dict[str, float]:
        return {"a_second": round(pages / seconds, 2), "a_cpu_second": round(pages / cpu, 2)}

    files = sorted(pdfs.glob("*.pdf"))
    pages = sum(len(pypdfium2.PdfDocument(file)) for file in files)
    with pypdfium2.PdfDocument.new() as blank:
        blank.new_page(612, 792)
        blank.save("blank.pdf")
    start = min(timed(Path("blank.pdf")) for _ in range(2))
    whole = timed(*files)
    with running([PROGRAM, "serve", "ready"], "/extract") as server:
        started, spent = time.monotonic(), server.cpu_seconds()
        answers = server.send(file.read_bytes() for file in files)
        served = rates(time.monotonic() - started, server.cpu_seconds() - spent)
    report(
        pages=pages,
        command=rates(whole[0] - start[0], whole[1] - start[1]),
        serve=served,
        failed=sum(answer.status != 200 for answer in answers),
    )


if __name__ == "__main__":
    measures = {"ranking": ranking, "table": table, "extract": extract}
    if len(sys.argv) < 3 or sys.argv[1] not in measures:
        sys.exit(__doc__)
    others = [word if word.isdigit() else Path(word).resolve() for word in sys.argv[3:]]
    os.chdir(new_folder(sys.argv[2]))
    os.environ["TRAINWRIGHT_HOME"] = str(Path("home").resolve())
    set_library_defaults()
    measures[sys.argv[1]](*others)
