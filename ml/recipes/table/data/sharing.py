"""The memo in which `corpus` and `dataset` keep what they found out about each table."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from ml.datasets.spreading import Spreader
from ml.engine import Context
from ml.engine.base.config import digest
from ml.engine.base.files import sha256_of

_ML = Path(__file__).parents[3]
_ROOMS = ("core", "data", "documents", "formats", "imaging", "synthetic")
_LIBRARIES = ("numpy", "openpyxl", "pillow", "pypdfium2", "scipy")


def spreader_for(context: Context) -> Spreader:
    return Spreader(context, f"tables-{_code()}")


@cache
def _code() -> str:
    folders = [_ML / "reading", *(_ML / "recipes" / "table" / room for room in _ROOMS)]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return digest([list(map(sha256_of, files)), list(map(version, _LIBRARIES))])
