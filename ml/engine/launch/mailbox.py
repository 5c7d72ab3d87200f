"""How a supervisor and its nodes talk when they have a bucket in common, and no folder.

Each side works in a folder of its own, as it would on a shared disk. This carries over what the
other has to see: the job one way, with any request to stop; events, output and reports the other.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from ml.engine.base.errors import Failure
from ml.engine.base.file_names import ATTEMPTS, GIVE_UP, JOURNAL, WORK
from ml.engine.base.process import repeatedly
from ml.engine.launch.attempt import Attempt, Report
from ml.engine.launch.job import TODAYS_CODE, Job
from ml.engine.store.bucket import Bucket
from ml.engine.store.store import outputs_in

SECONDS_BETWEEN_LOOKS = 1
_JOB = "job.json"
_START = "start"
_CODE = "code"
_OUTPUT = "output"


def address_of(attempt: Attempt) -> Bucket:
    job = attempt.job
    assert job.store
    unfinished = Bucket.at(job.store) / job.output.parent.name / job.output.name
    return unfinished / ATTEMPTS / attempt.folder.name


def agents_arguments(attempt: Attempt, node: int) -> list[str]:
    return [address_of(attempt).url, str(node)] if attempt.job.store else [str(attempt.folder)]


def _requests(attempt: Attempt, job: Job) -> dict[str, Path]:
    return {"stop": attempt.stop_file, GIVE_UP: job.output / WORK / GIVE_UP}


def _files_under(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


class SupervisorsEnd:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._job = attempt, attempt.job
        self._box = address_of(attempt)
        self._received = 0
        self._passed_on: set[str] = set()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Afterwards, the reports and the output are here, as if the ranks had been."""
        self._send_job()
        with repeatedly(self._try_exchange, SECONDS_BETWEEN_LOOKS):
            yield
        box = self._box.hasty if self._attempt.stop_file.exists() else self._box
        self._exchange(box)
        reports = box / "reports"
        for data in reports.each(Bucket.read, reports.list()):
            self._attempt.report(Report(**json.loads(data)))
        (box / _OUTPUT).download_all(self._job.output, (box / _OUTPUT).list())
        box.delete(box.list())

    def _send_job(self) -> None:
        code = self._job.output / TODAYS_CODE
        (self._box / _CODE).upload_all(code, _files_under(code))
        if start := self._job.start:
            inside = [f"{start.name}/{name}" for name in _files_under(start)]
            (self._box / _START).upload_all(start.parent, inside or [start.name])
        self._box.write(_JOB, self._job.model_dump_json().encode())

    def _try_exchange(self) -> None:
        with suppress(Failure):
            self._exchange(self._box.hasty)

    def _exchange(self, box: Bucket) -> None:
        for name, file in _requests(self._attempt, self._job).items():
            if name not in self._passed_on and file.exists():
                (box / "requests").write(name, b"")
                self._passed_on.add(name)
        events = box / "events"
        for offset in events.list():
            # A part may come twice, if the answer to its first sending was lost.
            new = (events.read(offset) or b"")[self._received - int(offset) :]
            with (self._job.output / WORK / JOURNAL).open("ab") as journal:
                journal.write(new)
            self._received += len(new)
        events.delete([name for name in events.list() if int(name) < self._received][:-1])


class NodesEnd:
    def __init__(self, box: Bucket, node: int, folder: Path) -> None:
        self.box, self._node, self._folder = box, node, folder
        self._sent = 0

    def receive_job(self) -> Job:
        """The job, with its output, its code and its starting point in this node's folder."""
        job = Job.model_validate_json(self.box.read(_JOB) or "")
        job.output = self._folder / _OUTPUT
        job.node = self._node
        (job.output / WORK).mkdir(parents=True)
        code = self.box / _CODE
        code.download_all(job.output / TODAYS_CODE, code.list())
        if job.start:
            start = self.box / _START
            start.download_all(self._folder / _START, start.list())
            job.start = self._folder / _START / job.start.name
        return job

    def try_exchange(self, attempt: Attempt, job: Job) -> None:
        with suppress(Failure):
            for name in (self.box.hasty / "requests").list():
                _requests(attempt, job)[name].touch()
            self._send_events(self.box.hasty, job)

    def finish(self, job: Job, reports: list[Report]) -> None:
        self._send_events(self.box, job)
        if self._node == 0 and all(report.ending == "done" for report in reports):
            (self.box / _OUTPUT).upload_all(job.output, outputs_in(job.output))
        for report in reports:
            self.report(report)

    def report(self, report: Report) -> None:
        self.box.write(f"reports/{report.rank}", json.dumps(asdict(report)).encode())

    def _send_events(self, box: Bucket, job: Job) -> None:
        with suppress(FileNotFoundError), (job.output / WORK / JOURNAL).open("rb") as journal:
            journal.seek(self._sent)
            if new := journal.read():
                box.write(f"events/{self._sent:012}", new)
                self._sent += len(new)
