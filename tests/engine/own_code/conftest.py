import sys

import pytest

from tests.engine.own_code.team import restart


@pytest.fixture(autouse=True)
def own_imports(home, monkeypatch):
    # Python's cache would miss an edit of the same length within the same second.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    restart()
