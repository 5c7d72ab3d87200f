"""A cell's content as tokens: its characters, with each inline tag as one more."""

import unicodedata
from collections.abc import Iterable, Iterator

UNREADABLE = "\ufffd"
"""What a reader writes for text that it does not know."""
STYLES = ("b", "i", "sup", "sub")
TAGS = tuple(tag for style in STYLES for tag in (f"<{style}>", f"</{style}>"))

Marks = tuple[tuple[int, str], ...]
Run = tuple[str, tuple[str, ...]]
"""A stretch of text, and its styles."""


def split_tokens(tokens: Iterable[str]) -> tuple[str, Marks]:
    """The `text` and `marks` of a cell with these tokens."""
    text = ""
    marks = []
    for token in tokens:
        if token in TAGS:
            marks.append((len(text), token))
        else:
            text += token
    return text, tuple(marks)


def pair_tags(tokens: Iterable[str]) -> Iterator[str]:
    """The tokens with stray closing tags dropped and open ones closed."""
    closers: list[str] = []
    for token in tokens:
        if token not in TAGS:
            yield token
        elif token in closers:
            while closers[-1] != token:
                yield closers.pop()
            yield closers.pop()
        elif not token.startswith("</"):
            closers.append(f"</{token[1:]}")
            yield token
    yield from reversed(closers)


def tidy_spaces(tokens: Iterable[str]) -> list[str]:
    """Each run of spaces and line breaks becomes one of them, and those at the ends go."""
    tidy: list[str] = []
    gap: int | None = None  # the place in `tidy` of the one token that stands for the current run
    started = False
    for token in tokens:
        if token not in (" ", "\n"):
            tidy.append(token)
            if token not in TAGS:
                gap = None
                started = True
        elif started and gap is None:
            gap = len(tidy)
            tidy.append(token)
        elif gap is not None and token == "\n":
            tidy[gap] = token
    return tidy if gap is None else tidy[:gap] + tidy[gap + 1 :]


def as_one_line(tokens: Iterable[str]) -> list[str]:
    """As a model reads and writes them: an image shows no line feeds or control characters."""
    unseen = ("Cc", "Zs", "Zl", "Zp")
    return tidy_spaces(" " if unicodedata.category(t[0]) in unseen else t for t in tokens)


def style_runs(text: str, marks: Marks) -> list[Run]:
    runs: list[Run] = []
    start = 0
    opened: list[str] = []
    for offset, tag in (*marks, (len(text), "")):
        styles = tuple(style for style in STYLES if f"<{style}>" in opened)
        if offset > start:
            earlier = runs.pop()[0] if runs and runs[-1][1] == styles else ""
            runs.append((earlier + text[start:offset], styles))
        start = offset
        opened = opened[:-1] if tag.startswith("</") else [*opened, tag]
    return runs


def tag_runs(runs: Iterable[Run]) -> tuple[str, Marks]:
    """The `text` and `marks` of a cell with these runs. A tag stays open for as long as it can."""
    tokens: list[str] = []
    opened: list[str] = []
    for text, styles in (*runs, ("", ())):
        while not set(opened) <= set(styles):
            tokens.append(f"</{opened.pop()}>")
        for style in (style for style in styles if style not in opened):
            opened.append(style)
            tokens.append(f"<{style}>")
        tokens += text
    return split_tokens(tokens)
