"""What can be done to a page. A change names the revision that it started from.

One that another tab has overtaken is refused, and kept as a version. So is all that a change by
another tab replaces.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord
from ml.recipes.table.formats.reviewed import Use
from ml.tables.pages.page import ImagePage, Page
from pipelines.review.documents import AT_WORK, Document, Gone, picture_of, place_of
from pipelines.review.drafts import Sheet
from pipelines.review.labels import Labels, Saved
from pipelines.review.notebook import Entry, Notebook
from pipelines.review.pile import Pile


class Change(BaseModel):
    sheet: Sheet
    revision: str
    writer: Annotated[str, Field(min_length=1, max_length=64)]
    sequence: int


class Conflict(Exception):
    """Another tab has changed the page meanwhile."""


@dataclass(frozen=True)
class Workbench:
    pile: Pile
    labels: Labels
    notebook: Notebook
    use: Use
    """For a document that has no label yet."""

    def refresh(self) -> None:
        self.labels.refresh()
        self.notebook.refresh()

    def status_of(self, page_id: str) -> str:
        saved, note = self.labels.saved.get(page_id), self.notebook.notes.get(page_id)
        if saved and saved.is_withdrawn:
            return "withdrawn"
        if saved:
            return "changed" if note and note.name else "accepted"
        if note and note.is_skipped:
            return "skipped"
        return "draft" if note and note.name else "new"

    def use_of(self, page_id: str) -> Use:
        name, number = place_of(page_id)
        saved, document = self.labels.saved.get(page_id), self.pile.documents.get(name)
        if saved and not (saved.is_withdrawn and number and document):
            return saved.use
        return (document and self.labels.use_of(document)) or self.use

    def view(self, page_id: str) -> dict[str, Any]:
        """All that the browser needs to show it."""
        with self._locked():
            sheet, state = self.corrected(page_id), self._state(page_id)
        sheet = sheet or self.pile.reading(page_id).sheet
        number, document = place_of(page_id)[1], self._document(page_id)
        if page_id not in self.labels.saved and not document:
            self.picture(page_id)  # which says why it cannot be shown
        singles = self.labels.singles_of(document).get(number, ()) if document else ()
        facts = {"number": number, "pages": document and document.pages, "singles": len(singles)}
        return {"id": page_id, "sheet": sheet.model_dump(), **facts, **state}

    def corrected(self, page_id: str) -> Sheet | None:
        """Its draft, or else its label."""
        saved = self._saved(page_id)
        return self.notebook.entry(page_id).draft or (saved.open() if saved else None)

    def picture(self, page_id: str) -> bytes:
        """That of a label needs no input. Nor does one that was shown a moment ago."""
        if saved := self._saved(page_id):
            return saved.picture
        name, number = place_of(page_id)
        scale = (self.notebook.entry(page_id).draft or self.pile.reading(page_id).frame).scale
        document = self.pile.documents.get(name) or self.pile.document(page_id)
        return picture_of(document, number, scale)

    @contextmanager
    def opened(self, page_id: str, sheet: Sheet) -> Iterator[tuple[Page, Sheet]]:
        """For reading on it. Without its file, its picture has to do."""
        if document := self._document(page_id):
            with document.open(place_of(page_id)[1]) as page:
                yield page, sheet
        else:
            picture = decode_image(self.picture(page_id))
            with AT_WORK:
                yield ImagePage(picture), sheet.model_copy(update={"scale": 1})

    def keep_draft(self, page_id: str, change: Change) -> dict[str, Any]:
        with self._locked():
            if entry := self._admit(page_id, change):
                saved = self._saved(page_id)
                is_label = saved and saved.open().says_the_same(change.sheet)
                entry.draft = None if is_label else change.sheet
                self.notebook.write(page_id, entry)
            return self._state(page_id)

    def accept(self, page_id: str, change: Change) -> dict[str, Any]:
        change.sheet.require_sound()
        files, document = {".png": self.picture(page_id)}, self._document(page_id)
        if pdf := document and document.as_one_page(place_of(page_id)[1]):
            files[".pdf"] = pdf
        with self._locked():
            if entry := self._admit(page_id, change):
                if (saved := self._saved(page_id)) and not self.notebook.versions(page_id):
                    self.notebook.keep(page_id, "accepted", saved.open())
                self.labels.save(page_id, change.sheet, self.use_of(page_id), files)
                self.notebook.keep(page_id, "accepted", change.sheet)
                self.notebook.write(page_id, Entry(writer=entry.writer, sequence=entry.sequence))
            return self._state(page_id)

    def withdraw(self, page_id: str, change: Change) -> dict[str, Any]:
        with self._locked():
            saved = self._saved(page_id)
            if (entry := self._admit(page_id, change)) and saved and not saved.is_withdrawn:
                self.labels.withdraw(page_id)
                self.notebook.write(page_id, entry)
            return self._state(page_id)

    def skip(self, page_id: str) -> dict[str, Any]:
        with self._locked():
            entry = self.notebook.entry(page_id)
            self.notebook.write(page_id, entry.model_copy(update={"is_skipped": True}))
            return self._state(page_id)

    def versions(self, page_id: str) -> list[dict[str, Any]]:
        """The newest first, and last what the model reads today."""
        versions = [version.model_dump() for version in self.notebook.versions(page_id)]
        with suppress(BadRecord):
            sheet = self.pile.reading(page_id).sheet
            versions.append({"kind": "model", "time": None, "sheet": sheet.model_dump()})
        return versions

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self.notebook.lock:
            self.labels.refresh()
            yield

    def _admit(self, page_id: str, change: Change) -> Entry | None:
        """The entry to go on from, or None for a change that its own tab has overtaken."""
        entry = self.notebook.entry(page_id)
        if entry.writer == change.writer:  # it may not have heard the answer to its last change
            if change.sequence <= entry.sequence:
                return None
        elif change.revision != self._revision(page_id) and change.sheet != entry.draft:
            self.notebook.keep(page_id, "conflict", change.sheet)
            raise Conflict("this page was changed in another tab, or by someone else")
        elif entry.draft:
            self.notebook.keep(page_id, "draft", entry.draft)
        return entry.model_copy(update={"writer": change.writer, "sequence": change.sequence})

    def _state(self, page_id: str) -> dict[str, Any]:
        self.notebook.refresh()
        status, use = self.status_of(page_id), self.use_of(page_id)
        return {"revision": self._revision(page_id), "status": status, "use": use}

    def _revision(self, page_id: str) -> str:
        saved, draft = self._saved(page_id), self.notebook.entry(page_id).draft
        label = bytes([saved.is_withdrawn]) + saved.file.read_bytes() if saved else b""
        return hashlib.sha256(
            label + (draft.model_dump_json().encode() if draft else b"")
        ).hexdigest()

    def _saved(self, page_id: str) -> Saved | None:
        if (saved := self.labels.saved.get(page_id)) and not saved.file.exists():
            self.labels.forget(page_id)
        return self.labels.saved.get(page_id)

    def _document(self, page_id: str) -> Document | None:
        try:
            return self.pile.document(page_id) if place_of(page_id)[1] else None
        except Gone:
            return None
