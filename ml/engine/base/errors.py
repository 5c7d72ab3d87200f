"""Why work stops. The kind decides the exit status, and whether a step is tried again."""

import re
import traceback
from importlib.util import find_spec

from ml.errors import Failure, InputError

INTERRUPTED = 130
"""The exit status after Ctrl-C, as shells give it."""
# What our extras install. They are named outright, since no package index has Trainwright itself.
_PACKAGES = {
    "transformers": "'transformers>=5'",
    "peft": "'transformers>=5' peft",
    "ray": "'ray>=2.40'",
    "s3fs": "s3fs boto3",
    "boto3": "s3fs boto3",
    "psycopg2": "psycopg2-binary",
    "dagster_postgres": "dagster-postgres psycopg2-binary",
    # An older export does not list those of `serve`.
    "uvicorn": "fastapi-offline prometheus-client python-multipart uvicorn",
}
# The last is what SQLite says when the index of its log cannot grow.
_NO_SPACE = re.compile(
    "No space left|enough space on the disk|Disk quota|disk is full|disk I/O error"
)
_NO_MEMORY = re.compile("MemoryError|out of memory|allocate memory|bad_alloc")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=[?&])password=[^&\s]*|(?<=endpoint URL): \S+")


class ProjectError(InputError):
    """A wrong project file or command line, found before any work: exit status 2."""


class EmptyOnDate(ProjectError):
    """A source gives nothing on this date, and may on others."""

    def __init__(self, message: str, source: str) -> None:
        super().__init__(message)
        self.source = source


class NoChampion(InputError):
    """A project has versions, and none has been promoted."""


class StepDied(Failure):
    """A step's process ended without saying why. It is worth trying again."""


class Unavailable(Failure):
    """MLflow or a bucket does not answer. It may later."""


class Interrupted(KeyboardInterrupt):
    """The step was asked to stop, and has saved what it could."""


class GivenUp(Interrupted):
    """A sweep has stopped the step, which was doing worse than most."""


def without_credentials(text: str) -> str:
    """The text without the user name and the password of any URL in it."""
    return _CREDENTIALS.sub("", text)


def explain(error: BaseException) -> Failure:
    """Any exception as a failure that names its cause. Only a bug keeps its traceback."""
    if failure := known_cause(error):
        return failure
    trace = "".join(traceback.format_exception(error)).rstrip()
    return Failure(without_credentials(f"{type(error).__name__}: {error}\n\n{trace}"))


def known_cause(error: BaseException) -> Failure | None:
    """None for what may be a bug."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, ModuleNotFoundError) and (package := _PACKAGES.get(str(error.name))):
        return InputError(f"{error.name} is not installed: pip install {package}")
    if isinstance(error, ModuleNotFoundError) and not find_spec("torch"):  # the small install
        return InputError(
            f"{error.name} is not installed. Without it, only `predict`, `extract` and `serve` "
            "work, with `ready` or an exported model. For the rest, install Trainwright without "
            "--no-deps"
        )
    # Libraries wrap these two in errors of their own, or keep only their words.
    text = without_credentials(str(error))
    chain = "".join(traceback.format_exception(error, limit=0))
    if _NO_SPACE.search(chain):
        where = f" at {error.filename}" if isinstance(error, OSError) and error.filename else ""
        doubt = ", or failing" if "disk I/O error" in chain else ""
        return Failure(
            f"the disk is full{doubt}{where}. Free some space, for one with "
            "`trainwright gc --delete`, and run again: finished steps and checkpoints are kept"
        )
    if isinstance(error, MemoryError) or _NO_MEMORY.search(chain):
        return Failure(
            f"out of memory{text and f' ({text})'}. In training, lower the step's "
            "train.micro_batch_size and run again: that keeps its checkpoints. Other work needs "
            "less data, or a machine with more memory"
        )
    return None
