"""What synthetic cells say: labels, numbers, dates, money and codes."""

import string
from collections.abc import Callable
from random import Random

Writer = Callable[[], str]

_VOCABULARY = """
    account accrued active adjusted age amount analysis annual area assets average balance baseline
    batch benefit blood body branch budget capital case cash category change class clinical code
    cohort control cost count country credit current customer daily date debt deferred delivery
    density deposit depth description device discount distance dose due duration earnings effect
    energy equipment equity error estimate event expected expenses exports factor fee female final
    fixed flow follow-up freight frequency function gain gene goods grade gross group growth health
    height high hours income index initial insurance interest interval inventory invoice item job
    joint key labour lease length level liabilities limit loan loss low male margin market mass
    maximum mean median method minimum model month name net number observed operating order other
    outcome overall oxygen paid patients payment period phase plan policy pressure price primary
    product profit project protein purchase quality quantity quarter range rate ratio reference
    region rent reserve response result revenue review risk salary sales sample score sector service
    share shipping size source species standard status stock study subtotal supplier survey target
    tax temperature term test time total treatment type unit value variable volume wages week weight
    width work year yield zone of and in for per with by to at from
    café Zürich São Málaga Québec Köln Århus Besançon crédit données année Größe Gebühr März años
    dirección preço região città unità Genève Göteborg Tromsø dépôt Türkiye Côte Éire Österreich
"""
_BUSINESS_VOCABULARY = """
    accounting acquisition address administrative advertising agreement allowance amortization
    approved attorney audit backup bank basic billing board bonds bonus bracket building business
    cable cancelled capacity carrier catering chair charge cleaning client closing coffee commercial
    commission common company compensation conference consulting contact contract corporate coverage
    currency customs deadline department depreciation design desk development diluted director
    dividends domestic draft east electricity email employee engineering entertainment export
    facility filter finance financing fiscal forecast foreign fuel furniture general goodwill
    hardware holiday hosting hotel impairment import installation intangible international
    investment keyboard laptop large legal licence location logistics machinery maintenance manager
    manufacturing marketing materials meals medium meeting member mileage monitor monthly mortgage
    network north notes obligations office online opening operations options overtime owner package
    paper parking partner payable payroll pending pension phone portfolio postage premium prepaid
    printer priority property provision rebate receipt receivable refund rental repair report
    research restructuring retail retained return royalty schedule securities security segment
    server shareholders shift small software south staff storage store subscription supplies support
    task team ticket training transfer transport travel treasury upgrade utilities vehicle vendor
    warehouse warranty weekly west wholesale workshop
"""
BASIC_WORDS = _VOCABULARY.split()
WORDS = BASIC_WORDS + _BUSINESS_VOCABULARY.split()
SMALL_WORDS = ["the", "of", "and", "a", "to", "in", "is", "that", "for", "as", "with", "was", "by"]
_ONSETS = [*"bcdfghjklmnpqrstvwxyz", "ch", "st", "tr", "ph", "ll", "ss", "tt", "rn", "ff", ""]
_VOWELS = [*"aeiou" * 8, *"yéèüöäñçáíó", "ee", "oo", "ou", "ia"]
_UNITS = ["(%)", "(kg)", "(n)", "(mm)", "(€)", "($m)", "(°C)", "(µg/L)", "[h]", "(95% CI)", "#"]
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_ANSWERS = [("Yes", "No"), ("Paid", "Open", "Late"), ("M", "F"), ("N/A", "OK", "NS", "R&D", "Q?")]


def word(rng: Random) -> str:
    """Made-up words are mixed in, so that a reader learns letters and not this list."""
    if rng.random() < 0.6:
        return rng.choice(WORDS)
    syllables = (rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.randint(1, 3)))
    made_up = "".join(syllables) + rng.choice(_ONSETS)
    return rng.choices([made_up, made_up.title(), made_up[:4].upper()], [6, 3, 1])[0]


def phrase(rng: Random, fewest: int, most: int) -> str:
    words = [word(rng) for _ in range(rng.randint(fewest, most))]
    joints = rng.choices([" ", ", ", "/", " & ", "-", ": ", "; "], [50, 3, 1, 1, 1, 1, 1], k=most)
    text = words[0] + "".join(joint + item for joint, item in zip(joints, words[1:], strict=False))
    return text[0].upper() + text[1:]


def sentences(rng: Random, words: int) -> str:
    parts = [rng.choice(SMALL_WORDS if rng.random() < 0.4 else WORDS) for _ in range(words)]
    starts = True
    for number, part in enumerate(parts):
        if rng.random() < 0.04:
            part = rng.choice([str(rng.randrange(2030)), f"({part})", part[:4].upper()])
        elif starts or rng.random() < 0.1:
            part = part.title()
        mark = "." if number == words - 1 else rng.choices(["", ",", "."], [14, 1, 1])[0]
        parts[number], starts = part + mark, mark == "."
    return " ".join(parts)


def heading(rng: Random) -> str:
    if rng.random() < 0.12:
        return rng.choice(["", "FY ", "Q1 ", "Q4 "]) + str(rng.randint(1990, 2035))
    text = phrase(rng, 1, rng.choice([1, 1, 2, 3]))
    return f"{text} {rng.choice(_UNITS)}" if rng.random() < 0.2 else text


def figures(rng: Random) -> Writer:
    """The writer of one column of short values, which all share a format."""
    [kind] = rng.choices([numbers, money, _statistic, dates, codes, answers], [6, 3, 3, 2, 2, 1])
    return kind(rng)


def _magnitude(rng: Random, digits: int, decimals: int) -> Writer:
    grouping = rng.choice([",", ",", ""])
    marks = str.maketrans(",.", ".,") if rng.random() < 0.15 else {}
    return lambda: f"{rng.uniform(0, 10**digits):{grouping}.{decimals}f}".translate(marks)


def numbers(rng: Random) -> Writer:
    decimals = rng.choice([0, 0, 1, 2, 3])
    value = _magnitude(rng, rng.randint(0 if decimals else 1, 5), decimals)
    rare = rng.choice(["{}", "-{}", "({})", "+{}", "<{}", ">{}", "{}*", "≥{}", "≤{}"])
    unit = rng.choices(["", "%", " kg", " h"], [12, 3, 1, 1])[0]
    return lambda: (rare if rng.random() < 0.25 else "{}").format(value() + unit)


def money(rng: Random) -> Writer:
    value = _magnitude(rng, rng.randint(2, 6), rng.choice([0, 2]))
    form = rng.choice(["${}", "${}", "€{}", "{} €", "£{}", "¥{}", "USD {}", "$ {}"])
    return lambda: form.format(value())


def _statistic(rng: Random) -> Writer:
    value = _magnitude(rng, rng.randint(1, 2), rng.randint(0, 2))
    form = rng.choice(["{} ± {}", "{} ({})", "{} ({}%)", "{}–{}", "{}/{}", "{} × {}", "n = {}"])
    return lambda: form.format(value(), value())


def dates(rng: Random) -> Writer:
    form = rng.choice(
        ["{y}-{m:02}-{d:02}", "{d:02}.{m:02}.{y}", "{m}/{d}/{y}", "{d} {n} {y}", "{n} {d}, {y}"]
    )

    def write() -> str:
        year, month, day = rng.randint(1980, 2035), rng.randint(1, 12), rng.randint(1, 28)
        return form.format(y=year, m=month, d=day, n=MONTHS[month - 1])

    return write


def codes(rng: Random) -> Writer:
    letters = rng.randint(0, 3)
    digits = rng.randint(2, 5)
    joint = rng.choice(["", "-", "."])

    def write() -> str:
        prefix = "".join(rng.choices(string.ascii_uppercase, k=letters))
        number = "".join(rng.choices(string.digits, k=digits))
        return prefix + joint + number if prefix else number

    return write


def answers(rng: Random) -> Writer:
    choices = rng.choice(_ANSWERS)
    return lambda: rng.choice(choices)
