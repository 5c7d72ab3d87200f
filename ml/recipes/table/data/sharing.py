"""The memo in which steps keep what they found out about each table or document."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

_ML = Path(__file__).parents[3]
_FOLDERS = ("data", "documents", "formats", "metrics", "synthetic")
_LIBRARIES = (
    "chardet",
    "css-inline",
    "lxml",
    "numpy",
    "openpyxl",
    "pillow",
    "pypdfium2",
    "scipy",
    "selectolax",
)


@cache
def memo_name() -> str:
    """It changes with the code and the libraries that the results depend on."""
    folders = [_ML / "datasets", _ML / "reading", _ML / "tables"]
    folders += [_ML / "recipes" / "table" / name for name in _FOLDERS]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    code = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for file in files:
        code.update(file.read_bytes())
    return f"tables-{code.hexdigest()[:20]}"
