"""What drawn lines say: all that a reader must tell apart, and what it cannot read."""

import string
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from random import Random

from ml.recipes.table.synthetic import text
from ml.tables.tokens import UNREADABLE

_ACCENTED = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿœßšžčćłńśźżęąěřůőűğşİ"
_CURRENCIES = "$$$$$€€€££¥₹¢₩₽₺₪"
_SIGNS = "±×÷−–—°µ§©®™†‡•·…≤≥≈≠→←↑↓✓²³½¼¾‰«»“”‘’¿¡"
_ACCENTED_CAPITALS = "".join(c.upper() for c in _ACCENTED if c != "ß")
CHARACTERS = frozenset(
    chain(string.printable[:95], _ACCENTED, _ACCENTED_CAPITALS, _CURRENCIES, _SIGNS, UNREADABLE)
)
_LOOK_ALIKES = [
    *("$S5s", "8B3", "1Il|", "0OoQD", "@GaC", "2Z7", "6G5b", "9gq", ".,:;", "€CE", "£EL", "¥Y"),
    *("rnm", "cld", "vwuy", "[]|()1", "{}()", "fitl", "-_=+~", "'\"`", "%&#*", "<>/\\"),
]
_CLUSTERS = ["ffi", "ffl", "fi", "fl", "ff", "rn", "rm", "mm", "nn", "ll", "Il", "tt", "cl", "vv"]
_SCRIPTS = {
    "Cyrillic": [(0x430, 0x44F)],
    "Greek": [(0x3B1, 0x3C9)],
    "Hebrew": [(0x5D0, 0x5EA)],
    "Arabic": [(0xFE8D, 0xFEF4)],
    "Devanagari": [(0x905, 0x939)],
    "Thai": [(0xE01, 0xE2E)],
    "Chinese": [(0x4E00, 0x9FA5)],
    "Japanese": [(0x3042, 0x3093), (0x30A2, 0x30F3)],
    "Korean": [(0xAC00, 0xD7A3)],
    "Vietnamese": [(0x1EA1, 0x1EF9), (0x1A1, 0x1A1), (0x1B0, 0x1B0), (0x111, 0x111)],
}
_ALPHABETS = {"Cyrillic": range(0x400, 0x492), "Greek": range(0x386, 0x3CF)}
_MOST_LETTERS = 3000
SCRIPTS = {
    name: [
        letter
        for first, last in ranges
        for letter in map(chr, range(first, last + 1, (last - first) // _MOST_LETTERS + 1))
        if not letter.isupper()
    ]
    for name, ranges in _SCRIPTS.items()
}
_KNOWN_SHARE = 0.003


def foreign_scripts(labels: Iterable[str]) -> list[str]:
    """Those that the labels hardly use. The reader learns to mark them as unreadable."""
    codes = [ord(character) for label in labels for character in label]
    wide = [code for code in codes if code > 0xFF]
    return [
        name
        for name, ranges in _SCRIPTS.items()
        if sum(a <= code <= b for code in wide for a, b in ranges) <= _KNOWN_SHARE * len(codes)
    ]


@cache
def readable_characters(foreign: tuple[str, ...]) -> frozenset[str]:
    """Also the letters of the alphabets that are not foreign, which can be drawn one by one."""
    blocks = [block for name, block in _ALPHABETS.items() if name not in foreign]
    return CHARACTERS.union(chr(code) for block in blocks for code in block)


def line(rng: Random, labels: Sequence[str]) -> str:
    """`labels` are texts of real cells, which bring their language along."""
    if labels and rng.random() < 0.2:
        return rng.choice(labels)
    kinds = [_amount, _figure, _words, _accented, _confusing, _anything, _address, _indexed]
    return rng.choices(kinds, [30, 16, 20, 8, 9, 8, 6, 6])[0](rng)


def foreign_line(rng: Random, script: str) -> tuple[str, str]:
    """The text, and its label."""
    letters = SCRIPTS[script]
    if script == "Vietnamese":
        words = [_vietnamese_word(rng, letters) for _ in range(rng.randint(1, 4))]
        written = " ".join(words).capitalize()
        written = written.upper() if rng.random() < 0.15 else written
        return written, "".join(c if c in CHARACTERS else UNREADABLE for c in written)
    fewest = 1 if script in ("Chinese", "Korean") else 4
    words = ["".join(rng.choices(letters, k=rng.randint(fewest, fewest + 5))) for _ in range(3)]
    return " ".join(words[: rng.choice([1, 1, 2, 3])]).capitalize(), UNREADABLE


def _vietnamese_word(rng: Random, letters: Sequence[str]) -> str:
    vowel = rng.choice(letters) if rng.random() < 0.6 else rng.choice("aeiouàáâêôíóú")
    onset = rng.choice(["t", "th", "ng", "ch", "s", "n", "l", "v", "ph", "h", "c", "đ", "kh"])
    return onset + vowel + rng.choice(["", "n", "ng", "i", "c", "m", "t", "u", "nh"])


def _amount(rng: Random) -> str:
    decimals = rng.choice([0, 0, 0, 1, 2, 2, 2, 3, 4])
    value = rng.uniform(0, 10 ** rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 9]))
    value = round(value, -rng.randint(1, 3)) if rng.random() < 0.1 else value
    marks = rng.choices([",.", ".,", " ,", "'.", " ."], [30, 9, 2, 1, 1])[0]
    number = f"{value:{rng.choice([',', ',', ',', ''])}.{decimals}f}"
    number = number.translate(str.maketrans(",.", marks))
    sign = rng.choice(_CURRENCIES)
    forms = ["{n}", "{s}{n}", "{s} {n}", "{n} {s}", "{n}{s}", "{n}%", "{n} %", "({n})", "{s} ({n})"]
    forms += ["({s}{n})", "({n})%", "-{n}", "-{s}{n}", "−{n}", "+{n}%", "-{n}%", "{n}-", "{s} —"]
    weights = [36, 12, 8, 4, 1, 5, 2, 6, 3, 1, 1, 6, 2, 2, 2, 2, 0.5, 1]
    return rng.choices(forms, weights)[0].format(n=number, s=sign)


def _figure(rng: Random) -> str:
    if rng.random() < 0.15:
        return rng.choice(["-", "-", "—", "—", "–", "*", "x", "X", "+", "✓", *string.digits])
    if rng.random() < 0.1:
        return f"{rng.randrange(24):0{rng.randint(1, 2)}}:{rng.randrange(60):02}"
    return text.figures(rng)()


def _words(rng: Random) -> str:
    words = text.heading(rng) if rng.random() < 0.4 else text.phrase(rng, 1, rng.choice([2, 4]))
    return rng.choices([words, words.title(), words.upper(), words.lower()], [12, 3, 2, 2])[0]


def _accented(rng: Random) -> str:
    letters = list(text.word(rng).lower())
    for _ in range(rng.randint(1, 2)):
        letters[rng.randrange(len(letters))] = rng.choice(_ACCENTED[: rng.choice([29, -1])])
    word = "".join(letters)
    return rng.choices([word, word.title(), word.upper()], [4, 5, 1])[0]


def _confusing(rng: Random) -> str:
    if rng.random() < 0.35:
        word = text.word(rng)
        place = rng.randint(1, len(word))
        return word[:place] + rng.choice(_CLUSTERS) + word[place:]
    pool = rng.choice(_LOOK_ALIKES) * 2 + rng.choice([string.digits, string.ascii_uppercase[::3]])
    return "".join(rng.choices(pool, k=rng.randint(2, 7))).strip(".,:;_") or "0"


def _anything(rng: Random) -> str:
    sign = rng.choice(rng.choice([string.punctuation, string.punctuation, _SIGNS]))
    parts = [rng.choice([text.word(rng), str(rng.randrange(200))]) for _ in range(2)]
    form = rng.choice(["{0}{s}{1}", "{0} {s} {1}", "{s}{0}", "{0}{s}", "{s} {0}", "{s}{0}{s}"])
    return form.format(*parts, s=sign)


def _indexed(rng: Random) -> str:
    """With digits that may be set as a footnote's mark, a power or a formula's index."""
    forms = ["{w}{d}", "{w}({d})", "{w} ({d})", "{a}{d}{b}", "{a}{b}{n}", "{w} (m{d})", "{a}{d}+"]
    forms += ["{w} {b}−{d}", "{a}{n}{b}{d}"]
    first, second = rng.choices(string.ascii_letters, k=2)
    numbers = {"d": rng.randrange(10), "n": rng.randrange(100)}
    return rng.choice(forms).format(w=text.word(rng), a=first.upper(), b=second, **numbers)


def _address(rng: Random) -> str:
    words = [text.word(rng).lower() for _ in range(3)]
    capitals = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 4)))
    forms = ["{0}@{1}.com", "{0}.{1}@{2}.org", "{0}_{1}", "/{0}/{1}", "<{0}>", "</{0}>", "{0}.{1}"]
    forms += ["={c}({c:.1}{n}:{c:.1}{m})", "{c}-{n}{m}", "#{n}", "{c}{n}", '"{0}"', "{0}'s", "{c}"]
    numbers = {"n": rng.randrange(100), "m": rng.randrange(1000)}
    return rng.choice(forms).format(*words, c=capitals, **numbers)
