"""Why work stops. The kind decides the exit status, and whether a step is tried again."""

import errno
import traceback

_EXTRAS = {
    "transformers": "text",
    "ray": "ray",
    "psycopg2": "postgres",
    "dagster_postgres": "postgres",
}


class Failure(Exception):
    """A failure whose message says all there is to say. Trying again would not help."""


class InputError(Failure):
    """A mistake in the user's data or settings. It is shown without a traceback."""


class ProjectError(InputError):
    """A wrong project file or command line, found before any work: exit status 2."""


class EmptyOnDate(ProjectError):
    """A source has files, but none yet on this date."""

    def __init__(self, message: str, source: str) -> None:
        super().__init__(message)
        self.source = source


class StepDied(Failure):
    """A step's process ended without saying why. It is worth trying again."""


class Interrupted(KeyboardInterrupt):
    """The step was asked to stop, and has saved what it could."""


def explain(error: BaseException) -> Failure:
    """Any exception as a failure that names its cause. Only a bug keeps its traceback."""
    if isinstance(error, Failure):
        return error
    text = str(error)
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(str(error.name))):
        return InputError(f"{error.name} is not installed: pip install 'trainwright[{extra}]'")
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in text:
        return Failure(
            f"the disk is full ({text}). Free some space, for one with `trainwright gc`, and run "
            "again: training resumes from its last checkpoint"
        )
    # torch's CPU allocator raises a plain RuntimeError.
    if isinstance(error, MemoryError) or "out of memory" in text or "allocate memory" in text:
        return Failure(
            f"out of memory ({text or 'MemoryError'}). Lower the step's train.micro_batch_size "
            "and run again: that keeps its checkpoints"
        )
    trace = "".join(traceback.format_exception(error)).rstrip()
    return Failure(f"{type(error).__name__}: {text}\n\n{trace}")
