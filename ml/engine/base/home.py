"""Where state lives, and the defaults that our libraries must see before they are imported."""

from __future__ import annotations

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("TRAINWRIGHT_HOME") or ".trainwright").expanduser().resolve()
