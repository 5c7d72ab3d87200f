"""Words from RapidOCR, which comes with the `ocr` extra."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image

from ml.tables.boxes import Box
from ml.tables.networks import import_onnxruntime, thread_count
from ml.tables.pages.words import Glyph, PageWord

_LONGEST_SIDE = 6000  # pixels; it would shrink a long table to 2,000
_PADDING = 0.15  # of a line's box, above and below its letters


def require_ocr() -> None:
    if not find_spec("rapidocr"):
        raise ValueError("OCR needs the `ocr` extra: pip install 'trainwright[ocr]'")


def read_with_ocr(image: Image.Image) -> list[PageWord]:
    """The image should be upright."""
    result = _engine()(image.convert("RGB"), use_cls=False)
    lines = zip(result.txts or (), result.word_results, result.scores or (), strict=False)
    return [word for text, letters, score in lines for word in _words(text, letters, score)]


def _words(text: str, letters: Any, certainty: float) -> list[PageWord]:
    """`letters` has a text, a score and four corners for each character that is no space."""
    boxes = [_box(corners) for letter, _, corners in letters if letter.strip()]
    count = len("".join(text.split()))
    places = iter(np.linspace(0, len(boxes) - 1, count).round().astype(int).tolist())
    return [
        PageWord(tuple(Glyph(letter, boxes[next(places)]) for letter in word), certainty=certainty)
        for word in text.split()
    ]


def _box(corners: Any) -> Box:
    (x0, y0), (x1, y1) = np.min(corners, axis=0).tolist(), np.max(corners, axis=0).tolist()
    return x0, y0 + _PADDING * (y1 - y0), x1, y1 - _PADDING * (y1 - y0)


@cache
def _engine() -> Any:
    import_onnxruntime()
    from rapidocr import RapidOCR

    settings = {
        "Global.log_level": "error",
        "Global.max_side_len": _LONGEST_SIDE,
        "Global.return_word_box": True,
        "Global.return_single_char_box": True,
        "Global.text_score": 0.0,  # a doubtful word is shaded, not dropped
        "EngineConfig.onnxruntime.intra_op_num_threads": thread_count(),
    }
    return RapidOCR(params=settings)
