"""The two errors that both the engine and the reader of tables raise."""


class Failure(Exception):
    """A failure whose message says all there is to say. Trying again would not help."""


class InputError(Failure):
    """A mistake in the user's data or settings. It is shown without a traceback."""
