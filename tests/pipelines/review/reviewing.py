"""The review page's server in this process, and a client that asks as the page does."""

import itertools
import threading
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from ml.recipes.table.formats.reviewed import PageLabel
from pipelines.review.app import make_app
from pipelines.review.server import listen, workbench
from tests.support import free_port, wait_for
from tests.tables.pdfs import texts

ABOUT = {"project": "p", "model": "ready", "least_tested": 1, "trains_finder": True}
ABOUT |= {"review": "trainwright review p.yaml pile", "run": "trainwright run p.yaml"}


def pile(**documents):
    Path("pile").mkdir(exist_ok=True)
    for name, data in documents.items():
        Path("pile", name if "." in name else f"{name}.pdf").write_bytes(data)


def labels(folder="data"):
    """The rows of each page's tables, by its file's name and its number."""
    found = {}
    for file in Path(folder).glob("[!.]*/*.page.json"):
        label = PageLabel.parse(file.read_bytes())
        assert (label.name, label.page) not in found
        found[label.name, label.page] = [texts(table.with_boxes()) for table in label.tables]
    return found


def rows_of(draft):
    rows = range(len(draft["ys"]) - 1)
    return [[cell["text"] for cell in draft["cells"] if cell["row"] == row] for row in rows]


class Review:
    def __init__(self, model, use="train", folder="data", day=date(2026, 1, 1)):
        self.model, self.use, self.folder, self.day = model, use, Path(folder).resolve(), day
        self.warnings, self.port = [], free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._sequence, self._stack = itertools.count(1), ExitStack()

    def __enter__(self):
        parts = self.model, [Path("pile")], [self.folder], self.use, lambda: self.day
        self.bench, queue = self._stack.enter_context(workbench(*parts, self.warnings.append))
        self._app = make_app(self.model, self.bench, queue, ABOUT)
        self.client = self._app.test_client()
        self.bench.pile.start(queue.is_wanted)
        wait_for(lambda: not self.bench.pile.is_reading, "the pile to be read")
        return self

    def __exit__(self, *_):
        self._stack.close()

    def serve(self):
        server = listen(self.port, self._app)
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(server.shutdown)
        return self

    def listed(self, which):
        pages = self.client.get(f"/lists/{which}").json["pages"]
        return {(page["name"], page["number"]): page["id"] for page in pages}

    def open(self, name, number=1):
        ids = self.listed("waiting") | self.listed("accepted") | self.listed("skipped")
        return self.client.get(f"/pages/{ids[name, number]}").json

    def post(self, kind, page, writer="tab", **headers):
        change = {"sheet": page["sheet"], "revision": page["revision"], "writer": writer}
        change["sequence"] = next(self._sequence)
        return self.client.post(f"/pages/{page['id']}/{kind}", json=change, headers=headers)

    def accept(self, name, number=1):
        page = self.open(name, number)
        answer = self.post("accept", page, writer=f"tab {id(self)}")
        assert answer.status_code == 200, answer.json
        return self.bench.labels.saved[page["id"]].file
