"""Tells the documents in an inbox from the images of single tables."""

from pathlib import Path

from ml.engine import InputError
from ml.reading.parsing import BadRecord
from ml.recipes.table.core.table import LOOKS_LIKE_A_PAGE
from ml.recipes.table.documents.opening import Images, open_document
from ml.recipes.table.inference.model import TableModel


def is_document(model: TableModel, file: Path) -> bool:
    """Also for a file that cannot be opened, since `extract` names all the kinds that can."""
    try:
        with open_document(file) as document:
            if not isinstance(document, Images) or len(document) > 1:
                return True
        return any(text.startswith(LOOKS_LIKE_A_PAGE) for text in model.predict(file).warnings)
    except (BadRecord, InputError, OSError):
        return True
