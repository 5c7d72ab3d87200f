"""What business tables say: labels, amounts, times, addresses and paths."""

from random import Random

from ml.recipes.table.synthetic import text
from ml.recipes.table.synthetic.styles import CENTRE, LEFT, RIGHT
from ml.recipes.table.synthetic.text import Writer

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_ASCII_WORDS = [word for word in text.WORDS if word.isascii() and word.islower()]
_CURRENCIES = ["${}", "${}", "${}", "{}", "{}", "{}", "€{}", "{} €", "£{}", "$ {}", "CHF {}"]
_RARE_CURRENCIES = ["{} EUR", "USD {}", "¥{}", "{} kr", "€ {}", "R$ {}"]
_SNIPPETS = [
    *("{a} < {n}", "{a} > {b}", "{a} & {b}", "{a}={n}", "{a}_{b}", "{a} | {b}", '"{a}"', "<{a}>"),
    *("@{a}", "#{n}", "{a}()", "[{a}]", "--{a}", "{a}'s {b}", "{a} + {b}", '{n}" {a}', "{a}?"),
    *("v{n}.{m}", "{n} × {m}", "<= {n}", "{a}: {n}", "~{n}", "{a}*", "“{a}”", "{n} GB", "{n} ms"),
]
_PLACES = [
    *("{a}@example.com", "{a}.{b}@example.com", "{a}_{n}@example.com", "example.com/{a}"),
    *("https://example.com/{a}", "/{a}/{b}", "/{a}/{b}.csv", "C:\\{a}\\{b}", "{a}_{n}.pdf"),
]
_STATES = [
    ("Active", "Paused", "Closed"),
    ("Done", "In progress", "To do", "Blocked"),
    ("High", "Medium", "Low"),
    ("true", "false"),
    ("Yes", "No", "–"),
    ("x", "-"),
    ("A", "B", "C", "D"),
]


def label(rng: Random, fewest: int = 1, most: int = 3) -> str:
    """Mostly real words, as on a bill or in a report."""
    if rng.random() < 0.3:
        return text.phrase(rng, fewest, most)
    words = " ".join(rng.choices(text.WORDS, k=rng.randint(fewest, most)))
    return words[0].upper() + words[1:]


def heading(rng: Random) -> str:
    return text.heading(rng) if rng.random() < 0.35 else label(rng, 1, rng.choice([1, 1, 2]))


def currency(rng: Random) -> tuple[str, dict[int, int]]:
    """A form with a place for the amount, and a translation of its commas and points."""
    form = rng.choice(_CURRENCIES if rng.random() < 0.85 else _RARE_CURRENCIES)
    continental = rng.random() < (0.6 if form.startswith("{} ") else 0.05)
    return form, str.maketrans(",.", rng.choice([".,", " ,"])) if continental else {}


def amounts(rng: Random) -> Writer:
    form, marks = currency(rng)
    digits = rng.randint(2, 6)
    decimals = rng.choice([0, 2, 2])
    negative = rng.choice(["-{}", "({})", "−{}"])
    negative_share = rng.choice([0, 0, 0.2])

    def write() -> str:
        value = 10 ** rng.uniform(digits - 2, digits)
        amount = form.format(f"{value:,.{decimals}f}".translate(marks))
        return negative.format(amount) if rng.random() < negative_share else amount

    return write


def counts(rng: Random) -> Writer:
    most = rng.choice([5, 9, 20, 99, 999])
    return lambda: str(rng.randint(0, most))


def percentages(rng: Random) -> Writer:
    decimals = rng.choice([0, 1, 1, 2])
    sign = rng.choice(["", "", "+"])
    lowest = rng.choice([0, -30])
    unit = rng.choice(["%", "%", " %"])
    return lambda: f"{rng.uniform(lowest, 100):{sign}.{decimals}f}{unit}"


def times(rng: Random) -> Writer:
    form = rng.choice(["{h:02}:{m:02}", "{h}:{m:02}", "{h:02}:{m:02}:{s:02}", "{t}:{m:02} {half}"])

    def write() -> str:
        hour, half = rng.randrange(24), rng.choice(["AM", "PM"])
        return form.format(
            h=hour, t=hour % 12 + 1, m=rng.randrange(60), s=rng.randrange(60), half=half
        )

    return write


def places(rng: Random) -> Writer:
    """E-mail addresses, links and paths."""
    form = rng.choice(_PLACES)
    return lambda: _fill_in(rng, form)


def column(rng: Random) -> tuple[Writer, float]:
    """The writer of one column of short values, and how such values are usually aligned."""
    if rng.random() < 0.6:
        kinds = [amounts, counts, percentages, text.numbers]
        return rng.choices(kinds, [4, 2, 2, 3])[0](rng), RIGHT
    others = [text.dates, times, text.codes, places, _snippets, _states, _labels, text.figures]
    writer = rng.choices(others, [3, 1, 2, 2, 2, 3, 5, 1])[0](rng)
    return writer, rng.choice([LEFT, LEFT, LEFT, CENTRE])


def _labels(rng: Random) -> Writer:
    most = rng.randint(1, 3)
    return lambda: label(rng, 1, most)


def _states(rng: Random) -> Writer:
    states = rng.choice(_STATES)
    return lambda: rng.choice(states)


def _snippets(rng: Random) -> Writer:
    return lambda: _fill_in(rng, rng.choice(_SNIPPETS))


def _fill_in(rng: Random, form: str) -> str:
    first, second = rng.choices(_ASCII_WORDS, k=2)
    return form.format(a=first, b=second, n=rng.randint(1, 99), m=rng.randint(0, 20))
