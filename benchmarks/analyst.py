"""What `extract` gives an analyst: titles, units, totals, checks, and one table of many invoices.

Usage: analyst.py labels SET=FOLDER...        the PDFs of some sets of analyst_labels.csv
       analyst.py right TRUTH_JSON            right tables as HTML, by name
       analyst.py time FOLDER                 the share of these stages in reading its PDFs
       analyst.py invoices ZUGFERD NEW [COUNT...]
       analyst.py items ZUGFERD               item tables, against each invoice's embedded XML

Those labels are model-labelled. Their `table` is a text in that table, or for icdar2013 a place in
its truth.json. In a title, … stands for any text. `totals` has the start of each total row.
"""

from __future__ import annotations

import csv
import json
import random
import re
import sys
import time
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from functools import cache, wraps
from itertools import chain, cycle, groupby, islice
from pathlib import Path
from typing import Any

from lxml import etree
from measuring import new_folder, report, trainwright
from pypdfium2 import PdfDocument

from ml.recipes.table.formats.markup import parse_html
from ml.tables import extract
from ml.tables.boxes import overlap
from ml.tables.context.sections import Sections
from ml.tables.interpret.meaning import interpret
from ml.tables.model import ready_model
from ml.tables.table import Table

CHANGES = 10  # to each table
SCHEMA = """
columns:
  description:
    headers: [Description, Beschreibung, Artikelbeschreibung, Material/Beschreibung, Bezeichnung,
              Produkt, Product]
  quantity: {headers: [Quantity, Menge, Anzahl, Quantité], type: number, required: false}
  amount:
    headers: [Total, Betrag, Gesamtbetrag, Gesamt, Summe, Netto, Prix HT, Price w/o Tax]
    type: number
"""


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def is_title(found: str | None, true: str) -> bool:
    """Brackets at its end, such as "(Unaudited)", may be there or not."""
    pattern = ".*".join(map(letters, true.split("…")))
    bare = re.sub(r"(\s*\([^()]*\))+$", "", found or "")
    return bool(found) and any(re.fullmatch(pattern, letters(own)) for own in (found, bare))


def total_rows(table: Table, starts: list[str]) -> set[int]:
    rows, row = set(), 0
    texts = [letters("".join(c.text for c in table.cells if c.row == n)) for n in range(table.rows)]
    for start in starts:
        later = (n for n in range(row + 1, table.rows) if texts[n].startswith(letters(start)))
        if found := next(later, None):
            rows.add(row := found)
    return rows


def is_flagged(table: Table) -> bool:
    return not all(check.holds for check in table.checks)


def with_a_wrong_digit(table: Table, cells: list[Any], chance: random.Random) -> Table:
    digits = [(c, n) for c in cells for n, letter in enumerate(c.text) if letter.isdecimal()]
    cell, place = chance.choice(digits)
    is_first = not re.search(r"[\d.]", cell.text[:place])
    digit = chance.choice([d for d in "0123456789"[is_first:] if d != cell.text[place]])
    wrong = replace(cell, text=cell.text[:place] + digit + cell.text[place + 1 :])
    return replace(table, cells=tuple(wrong if own is cell else own for own in table.cells))


def wrong_digits(tables: list[Table], times: int) -> dict[str, str]:
    """In any number of a table, and in those that some check covers."""
    chance, counts = random.Random(0), Counter()
    for table in (table for table in tables if not is_flagged(table)):
        meaning = interpret(table)
        slots = {slot for f in meaning.findings for slot in (f.check[1:3], *f.operands)}
        numbers = list(meaning.numbers.amounts)
        summed = [cell for cell in numbers if (cell.row, cell.column) in slots]
        for kind, cells in {"in_any_number": numbers, "in_a_checked_number": summed}.items():
            for _ in range(times if cells else 0):
                counts[kind, is_flagged(with_a_wrong_digit(table, cells, chance))] += 1
    return {kind: share(counts, kind) for kind, _ in counts}


def share(counts: Counter[Any], kind: str) -> str:
    whole = counts[kind, True] + counts[kind, False]
    return f"{counts[kind, True]} of {whole}, {counts[kind, True] / max(1, whole):.1%}"


def labels(*folders: str) -> dict[str, Any]:
    places = {kind: Path(folder) for kind, folder in (own.split("=", 1) for own in folders)}

    @cache
    def tables_on(kind: str, document: str, page: int) -> list[Table]:
        return ready_model().extract(next(places[kind].rglob(f"{document}.pdf")), pages=page)

    def table_of(label: dict[str, str]) -> Table | None:
        found = tables_on(label["set"], label["document"], int(label["page"]))
        if label["set"] != "icdar2013":
            return next((t for t in found if any(label["table"] in c.text for c in t.cells)), None)
        truth = json.loads((places[label["set"]] / "truth.json").read_bytes())
        box = truth[label["document"]][int(label["table"])]["box"]
        return next((table for table in found if overlap(table.parts[0].box, box) > 0.5), None)

    with Path(__file__).with_name("analyst_labels.csv").open(encoding="utf-8") as file:
        rows = [label for label in csv.DictReader(file) if label["set"] in places]
    batches = groupby(rows, lambda label: f"batch {label['batch']}")
    return {name: scores([(label, table_of(label)) for label in own]) for name, own in batches}


def scores(pairs: list[tuple[dict[str, str], Table | None]]) -> dict[str, Any]:
    """Each miss is named on standard error."""
    counts: Counter[Any] = Counter()
    summed = []
    for label, table in pairs:
        counts["tables_found", table is not None] += 1
        if table is None:
            continue
        starts = list(filter(None, label["totals"].split(";")))
        true = total_rows(table, starts)
        found = {row for row, role in enumerate(table.row_roles) if role.endswith("total")}
        results = [
            ("titles_right", is_title(table.title, label["title"]))
            if label["title"]
            else ("titles_invented", bool(table.title)),
            ("units_right", label["unit"] in (table.unit or ""))
            if label["unit"]
            else ("units_invented", bool(table.unit)),
            ("flagged", is_flagged(table)),
            *(("totals_precision", row in true) for row in found),
            *(("totals_recall", n < len(true & found)) for n in range(len(starts))),
        ]
        counts.update(results)
        summed += [table] if starts else []
        for kind, is_so in set(results):
            if is_so == (kind.endswith("invented") or kind == "flagged"):
                print(kind, *list(label.values())[1:4], file=sys.stderr)
    figures = {kind: share(counts, kind) for kind, _ in sorted(counts)}
    return figures | {"summed_tables": len(summed), "wrong_digits": wrong_digits(summed, CHANGES)}


def right(truth: str) -> dict[str, Any]:
    pages = json.loads(Path(truth).read_bytes()).values()
    tables = [parse_html(html.encode(), set()) for html in pages]
    counts = Counter(("flagged", is_flagged(table)) for table in tables)
    summed = [t for t in tables if any(role.endswith("total") for role in t.row_roles)]
    return {"flagged": share(counts, "flagged"), "wrong_digits": wrong_digits(summed, 3)}


def time_added(folder: str) -> dict[str, Any]:
    """In CPU seconds of one run. Reading plain numbers is no part of what is added."""
    seconds: Counter[str] = Counter()

    def timed(function: Any) -> Any:
        @wraps(function)
        def run(*arguments: Any, **more: Any) -> Any:
            started = time.process_time()
            result = function(*arguments, **more)
            seconds[function.__name__] += time.process_time() - started
            return result

        return run

    def interpreting(tables: list[Table]) -> None:
        for meaning in map(interpret, tables):
            meaning.doubts, meaning.levels  # noqa: B018

    for name in ("with_context", "with_conventions", "words_around"):
        setattr(extract, name, timed(getattr(extract, name)))
    Sections.completed = timed(Sections.completed)
    model, files = ready_model(), sorted(Path(folder).rglob("*.pdf"))
    model.extract(files[0], pages=1)
    seconds.clear()
    started = time.process_time()
    for file in files:
        tables = model.extract(file)
        for table in tables:
            interpret(table).numbers  # noqa: B018
        timed(interpreting)(tables)
    whole = time.process_time() - started
    return {"seconds": whole, **seconds, "added": seconds.total() / (whole - seconds.total())}


def invoices(corpus: str, new: str, *counts: str) -> dict[str, Any]:
    """The corpus's invoices of one page, over and over."""
    from pyarrow.parquet import read_table

    folder, figures = new_folder(new), {}
    (schema := folder / "items.yaml").write_text(SCHEMA, "utf-8")
    files = [f for f in sorted(Path(corpus).resolve().rglob("*.pdf")) if len(PdfDocument(f)) == 1]
    for count in counts or (str(len(files)), "1000"):
        (own := folder / count).mkdir()
        for number, file in enumerate(islice(cycle(files), int(count))):
            (own / f"{number:04}-{file.name}").symlink_to(file)
        options = "--schema", schema, "--format", "parquet", "--out", own / "out", "--json"
        run = trainwright(folder / "home", "extract", own, *options, may_fail=True)
        (own / "out" / "answer.json").write_text(run.output)
        rows = read_table(own / "out" / "items.parquet")
        figures[count] = {
            "matched": len(run.json["written"]),
            "named_as_failed": len(run.json["failed"]),
            "rows": len(rows),
            "seconds": run.seconds,
            "peak_gb": run.peak_gb,
        }
    return figures


def line_amounts(document: PdfDocument) -> list[Decimal]:
    """From its XML, without signs, which a credit note prints either way."""
    for number in range(document.count_attachments()):
        data = bytes(document.get_attachment(number).get_data())
        root = etree.fromstring(data, etree.XMLParser(recover=True)) if b"Invoice" in data else None
        path = ".//{*}IncludedSupplyChainTradeLineItem//{*}LineTotalAmount"
        if root is not None and (amounts := root.findall(path)):
            return [abs(Decimal(amount.text)) for amount in amounts]
    return []


def verdict_on(tables: list[Table], amounts: list[Decimal]) -> str:
    """Right if one column of one table has them all as values, in their order."""
    columns: dict[tuple[int, int], list[Decimal]] = {}
    for number, table in enumerate(tables):
        for cell, amount in interpret(table).numbers.amounts.items():
            for column in range(cell.column, cell.column + cell.colspan):
                columns.setdefault((number, column), []).append(abs(amount.value))
    if any(all(amount in own for amount in amounts) for own in map(iter, columns.values())):
        return "right"
    if not Counter(amounts) - Counter(chain.from_iterable(columns.values())):
        return "in_several_columns_or_tables"
    text = " ".join(cell.text for table in tables for cell in table.cells)
    return "in_a_cell_but_no_value" if are_printed(amounts, text) else "outside_any_table"


def are_printed(amounts: list[Decimal], text: str) -> bool:
    digits = re.sub(r"[\s.,']", "", text)
    return all(f"{amount:.2f}".replace(".", "") in digits for amount in amounts)


def items(corpus: str) -> dict[str, Any]:
    """Each invoice once, if it prints the amounts of its XML. Misses go to standard error."""
    counts: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    seen = set()
    for file in sorted(Path(corpus).rglob("*.pdf")):
        document = PdfDocument(file)
        text = " ".join(page.get_textpage().get_text_range() for page in document)
        if not (amounts := line_amounts(document)):
            left_out["no_lines_in_xml"] += 1
        elif text in seen or not are_printed(amounts, text):
            left_out["copy" if text in seen else "prints_other_amounts"] += 1
        else:
            seen.add(text)
            counts[verdict := verdict_on(ready_model().extract(file), amounts)] += 1
            if verdict != "right":
                print(verdict, file.relative_to(corpus), file=sys.stderr)
    return {"share": counts["right"] / counts.total(), **counts, "left_out": left_out}


MEASURES: dict[str, Any] = {
    "labels": labels,
    "right": right,
    "time": time_added,
    "invoices": invoices,
    "items": items,
}

if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in MEASURES:
        sys.exit(__doc__)
    report(**MEASURES[sys.argv[1]](*sys.argv[2:]))
