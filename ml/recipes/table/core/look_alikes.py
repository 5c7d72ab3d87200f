"""In many fonts a capital I and a small l are one shape, and only their word tells them apart."""

import re
from collections.abc import Sequence

_NO_SMALL_L = re.compile(
    r"\b(?!ltrs?\b|lnc[A-Z]|lmax|lmin)l(?=[cdfmnrst][a-z]{2})"  # as in Item and Income
    r"|(?<=[A-Z]{2})l(?=[A-Z]{2})|\bl(?=[A-Z]{3}|D\b)"  # among capitals
)


def by_their_words(tokens: Sequence[str]) -> list[str]:
    text = "".join(token if len(token) == 1 else " " for token in tokens)
    capitals = {match.start() for match in _NO_SMALL_L.finditer(text)}
    return ["I" if place in capitals else token for place, token in enumerate(tokens)]
