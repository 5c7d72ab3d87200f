"""What may be wrong with a result, as values. Here, and only here, they get their words."""

from typing import Any, Self

from ml.tables.tokens import UNREADABLE

_UNKNOWN = (
    "{marked:,} of its {filled:,} filled cells hold what the reader does not know, shown as "
    f"{UNREADABLE}: another script, or a picture. If it is text, "
)
_LIKE_A_PAGE = "this looks like a page or running text, and not like one table. "
_CUT_OFF = "cut off at the limit of {limit} tokens"
_WORDS = {
    # Of a table
    "like_a_page": f"{_LIKE_A_PAGE}Crop it to the table",
    "unknown_script": f"{_UNKNOWN}give its words",
    "illegible": (
        "most of it could not be read with any certainty: it may be no table, or too small or "
        "blurred"
    ),
    "too_long_to_join": "it goes on from the table before, which has reached {limit:,} cells",
    "stray_row": "it may lack a row: a line on page {page} has {amounts} in its columns",
    "kept_as_text": "{text!r} in row {row}, column {column} stays text{more}: {reason}",
    "does_not_add_up": "it does not add up: {complaint}{more}",
    "structure_cut_off": f"its structure is {_CUT_OFF}",
    "boxes_cut_off": f"its boxes are {_CUT_OFF}",
    "text_cut_off": f"the text of {{count}} cells is {_CUT_OFF}",
    "spare_boxes": "{count} boxes are left over, and their text is in no cell",
    "missing_boxes": "{count} filled cells got no box, and are read where they should be",
    "quoted": "{text}",
    # Of a document
    "fewer_pages": "it has only {pages}, fewer than were asked for",
    "too_slight": "what seemed a table on {pages} has only one row or column, and is left out",
    "no_table": "no table was found in it",
    "no_such_title": "none of its tables has {pattern!r} in its title, section or header",
    # Of a model
    "lossy_vocabulary": (
        "this model has UniTable's published text vocabulary, which is lossy: it drops accents, "
        "puts spaces around punctuation and lacks many characters. Fine-tuning its cell step "
        "mends that"
    ),
}
_IN_A_DOCUMENT = {
    "like_a_page": f"{_LIKE_A_PAGE}Check that it is one",
    "unknown_script": f"{_UNKNOWN}try --text ocr",
}
"""What helps with an image is not what helps with a document."""


class TableWarning(str):
    """A `kind` and its `facts`. It is also its own words, since that is how programs take it."""

    kind: str
    facts: dict[str, Any]

    @classmethod
    def of(cls, kind: str, in_a_document: bool = False, **facts: Any) -> Self:
        words = _WORDS | _IN_A_DOCUMENT if in_a_document else _WORDS
        warning = cls(words[kind].format(**facts))
        warning.kind, warning.facts = kind, facts
        return warning
