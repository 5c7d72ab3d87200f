"""Which page comes next, the lists of pages, and how far the work has come."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ml.reading.parsing import BadRecord
from pipelines.review.documents import place_of
from pipelines.review.order import by_worth
from pipelines.review.workbench import Workbench

_LISTS = {
    "waiting": ("draft", "new"),
    "accepted": ("changed", "accepted"),
    "skipped": ("skipped", "withdrawn"),
}
_LONGEST_LIST = 300
_PRESENT = 90  # seconds after a tab was last heard of. A hidden one asks once a minute.
_PATIENCE = 2  # seconds


class Queue:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._pile = bench, bench.pile
        self._tabs: dict[str, tuple[str, float]] = {}
        """The page that each shows, and when it last said so."""

    def is_wanted(self, page_id: str) -> bool:
        """Whether the model's reading of it is waited for."""
        return self._bench.status_of(page_id) == "new" and self._waits(page_id)

    def hear(self, tab: str, page_id: str) -> None:
        self._tabs[tab] = page_id, time.monotonic()

    def next_for(self, tab: str, after: str) -> dict[str, Any]:
        """Its `id` is None if nothing waits, or if nothing has been read yet."""
        self._bench.refresh()
        deadline = time.monotonic() + _PATIENCE
        while True:
            is_reading = self._pile.is_reading
            now = time.monotonic()
            shown = {
                p for t, (p, at) in list(self._tabs.items()) if t != tab and at > now - _PRESENT
            }
            others = (page_id for page_id in self._in_order(shown, is_reading) if page_id != after)
            chosen = next(filter(self._can_open, others), None)
            if chosen or not is_reading or now > deadline:
                self.hear(tab, chosen or "")
                return {"id": chosen, "is_reading": is_reading}
            self._pile.wait(0.2)

    def listing(self, which: str, search: str) -> dict[str, Any]:
        rows = [
            row for row in map(self._row, self._lists()[which]) if search in row["name"].lower()
        ]
        rows.sort(key=lambda r: (r["status"] != _LISTS[which][0], r["name"].lower(), r["number"]))
        return {"pages": rows[:_LONGEST_LIST], "more": max(0, len(rows) - _LONGEST_LIST)}

    def progress(self) -> dict[str, Any]:
        lists = self._lists()
        counts = {use: Counter(pages=0, tables=0) for use in ("train", "test")}
        for saved in self._bench.labels.saved.values():
            if not saved.is_withdrawn:
                counts[saved.use].update(pages=int(place_of(saved.id)[1] > 0), tables=saved.tables)
        unread = sum(map(self.is_wanted, set(lists["waiting"]) - self._pile.readings.keys()))
        uses = [self._bench.labels.use_of(own) for own in list(self._pile.documents.values())]
        return {
            "labels": counts,
            "reserved": sum(use not in (None, self._bench.use) for use in uses),
            "lists": {name: len(pages) for name, pages in lists.items()},
            "unread": unread,
            "is_reading": self._pile.is_reading,
            "problems": list(self._pile.problems.values())[:_LONGEST_LIST],
        }

    def _lists(self) -> dict[str, list[str]]:
        bench = self._bench
        bench.refresh()
        drafts = (name for name, note in bench.notebook.notes.items() if note.name)
        statuses = {
            p: bench.status_of(p) for p in {*self._pile.turns, *bench.labels.saved, *drafts}
        }
        listed = [p for p, status in statuses.items() if status != "new" or self._waits(p)]
        return {name: [p for p in listed if statuses[p] in own] for name, own in _LISTS.items()}

    def _row(self, page_id: str) -> dict[str, Any]:
        bench, (document, number) = self._bench, place_of(page_id)
        saved, note = bench.labels.saved.get(page_id), bench.notebook.notes.get(page_id)
        reading = self._pile.readings.get(page_id)
        name, tables = "", reading and len(reading.tables)
        if note and note.name:
            name, tables = note.name, note.tables
        elif saved:
            name, tables = saved.name, saved.tables
        name = self._pile.documents[document].name if document in self._pile.documents else name
        facts = {"status": bench.status_of(page_id), "use": bench.use_of(page_id)}
        return {"id": page_id, "name": name, "number": number, "tables": tables, **facts}

    def _waits(self, page_id: str) -> bool:
        """Not if its document has the other use, or if its tables were saved one by one."""
        name, number = place_of(page_id)
        document, reading = self._pile.documents.get(name), self._pile.readings.get(page_id)
        if not document or self._pile.problem_of(page_id):
            return False
        singles = self._bench.labels.singles_of(document).get(number)
        is_labelled = singles and reading and len(singles) >= len(reading.tables)
        return self._bench.use_of(page_id) == self._bench.use and not is_labelled

    def _in_order(self, shown: set[str], is_reading: bool) -> Iterator[str]:
        """Drafts come first. What another tab shows comes last."""
        bench, readings = self._bench, dict(self._pile.readings)
        drafts = [p for p in bench.notebook.notes if bench.status_of(p) == "draft"]
        yield from sorted(
            p for p in drafts if p not in shown and self._can_open(p) and self._waits(p)
        )
        new = sorted(
            filter(self.is_wanted, readings.keys() - shown), key=self._pile.turns.__getitem__
        )
        if bench.use == "train":
            tables = [(p, profile) for p in new for profile in readings[p].profiles]
            done = readings.keys() & bench.labels.saved.keys()
            taken = [profile for page_id in done for profile in readings[page_id].profiles]
            yield from (tables[n][0] for n in by_worth([own for _, own in tables], taken))
        if bench.use == "test" or not is_reading:
            yield from new
        if not is_reading:
            statuses = _LISTS["waiting"]
            yield from (
                p for p in sorted(shown) if bench.status_of(p) in statuses and self._waits(p)
            )

    def _can_open(self, page_id: str) -> bool:
        with suppress(BadRecord):
            return bool(self._pile.document(page_id))
        return False
