"""Accepted pages, as labels in a source. The files are the truth, and none is ever deleted.

Up to release 0.2.0, `review` saved single tables, each an image beside its JSON. Such a table opens
as a page of its own, and is saved as it was.
"""

import hashlib
import json
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from ml.engine.base.files import write_atomically
from ml.reading.images import decode_image
from ml.reading.parsing import BadRecord, decode_text, parse_json, printable
from ml.recipes.table.formats.own_json import TableFields
from ml.recipes.table.formats.reviewed import ENDING, PageLabel, Use, is_page_label
from ml.tables.words.fields import validated
from pipelines.review.documents import Document, place_of
from pipelines.review.drafts import Draft, Sheet, draft_of_label, without_doubts

OWN = ".review"
"""The folder in a source for all that is no label. A run does not look into it."""
_SINGLE = re.compile(r"(.*)-([0-9a-f]{12})\.json")
_BESIDE = (".png", ".pdf")
_MOST_ON_A_PAGE = 12


@dataclass(frozen=True)
class Saved:
    id: str
    file: Path
    name: str
    use: Use
    document: str
    """Empty for a single table that does not say."""
    tables: int
    is_withdrawn: bool

    @property
    def picture(self) -> bytes:
        return self.file.with_suffix(".png").read_bytes()

    def open(self) -> Sheet:
        """Raises `BadRecord`, `InvalidTable` or `OSError`."""
        if is_page_label(self.file.name):
            label = PageLabel.parse(self.file.read_bytes())
            tables = [draft_of_label(own.with_boxes(), own.quarters) for own in label.tables]
            return Sheet(name=self.name, size=label.size, scale=label.scale, tables=tables)
        table = draft_of_label(validated(TableFields, _values(self.file)).as_table(), 0)
        return Sheet(name=self.name, size=decode_image(self.picture).size, scale=1, tables=[table])


class Labels:
    def __init__(
        self, folders: Sequence[Path], today: Callable[[], date], note: Callable[[str, str], None]
    ) -> None:
        """New labels go into the first folder. `note` hears of a file that cannot be opened."""
        self.source = folders[0]
        self._folders, self._today, self._note = folders, today, note
        self._withdrawn, self._stamp = self.source / OWN / "withdrawn", self.source / OWN / "stamp"
        self._seen: bytes | None = None
        self.saved: dict[str, Saved] = {}
        self._uses: dict[str, Use] = {}
        self._singles: dict[str, dict[str, int]] = {}
        self._has_singles = False

    def refresh(self) -> None:
        """Lists them again if another `review` has changed any."""
        stamp = self._stamp.read_bytes() if self._stamp.exists() else b""
        if stamp == self._seen:
            return
        files = sorted(self._withdrawn.glob("*.json"))
        for folder in self._folders:
            found = (file.relative_to(folder) for file in folder.rglob("*.json"))
            files += sorted(folder / f for f in found if not any(p[0] == "." for p in f.parts))
        self._index({own.id: own for file in files if (own := self._listed(file))})
        self._seen = stamp

    def use_of(self, document: Document) -> Use | None:
        """All labels of a document have one."""
        singles = (own for page in self.singles_of(document).values() for own in page)
        return self._uses.get(document.id) or next((own.use for own in singles), None)

    def singles_of(self, document: Document) -> dict[int, list[Saved]]:
        """The single tables that were taken from each page. Only their ids tell."""
        if document.id not in self._singles:
            names = _single_ids(document) if self._has_singles else {}
            self._singles[document.id] = {n: page for n, page in names.items() if n in self.saved}
        singles = defaultdict(list)
        for name, page in self._singles[document.id].items():
            if (own := self.saved.get(name)) and not own.is_withdrawn:
                singles[page].append(own)
        return singles

    def save(self, page_id: str, sheet: Sheet, use: Use, files: dict[str, bytes]) -> None:
        """`files` go beside it, by their endings. Raises `BadRecord` for an unusable table."""
        from ml.recipes.table.data.intake import label_stem  # slow to import

        document, number = place_of(page_id)
        earlier = self.saved.get(page_id)
        if number:
            fields = {"use": use, "document": document, "page": number}
            fields |= sheet.model_dump(exclude={"tables"})
            fields["tables"] = [{"quarters": t.quarters, **_fields(t)} for t in sheet.kept]
            name = f"{label_stem(Path(sheet.name))}-page-{number}-{document[:12]}{ENDING}"
        else:
            assert earlier
            if len(sheet.kept) != 1 or sheet.kept[0].quarters:
                raise BadRecord("this label is one upright table. If it is none, withdraw it")
            fields = {"use": use, "document": earlier.document, **_fields(sheet.kept[0])}
            name = earlier.file.name
        data = json.dumps(fields, ensure_ascii=False).encode()
        _require_usable(data, number, files[".png"])
        file = self.source / str(self._today()) / name
        if earlier:
            file = self._move(earlier.file, file.parent) if earlier.is_withdrawn else earlier.file
        if file.exists():
            self._set_aside(file)
        for ending, content in files.items():
            if not (earlier and file.with_suffix(ending).exists()):
                write_atomically(file.with_suffix(ending), content)
        write_atomically(file, data)  # last, since a picture alone is never trained on
        self._changed(file)

    def withdraw(self, page_id: str) -> None:
        self._changed(self._move(self.saved[page_id].file, self._withdrawn))

    def forget(self, page_id: str) -> None:
        """For one whose file a person has removed."""
        self._index({name: own for name, own in self.saved.items() if name != page_id})

    def _move(self, file: Path, folder: Path) -> Path:
        """It is whole in one of the two places at any time."""
        beside = [own for own in map(file.with_suffix, _BESIDE) if own.exists()]
        for own in (*beside, file):
            write_atomically(folder / own.name, own.read_bytes())
        for own in (file, *beside):
            own.unlink()
        return folder / file.name

    def _set_aside(self, file: Path) -> None:
        folder = self.source / OWN / "replaced"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / f"{time.time_ns()}-{file.name}")

    def _changed(self, file: Path) -> None:
        if own := self._listed(file):
            self._index(self.saved | {own.id: own})
        self._seen = str(time.time_ns()).encode()
        write_atomically(self._stamp, self._seen)

    def _index(self, saved: dict[str, Saved]) -> None:
        counted = sorted((s for s in saved.values() if not s.is_withdrawn), key=lambda s: s.use)
        self.saved = saved
        self._has_singles = not all(place_of(name)[1] for name in saved)
        self._uses = {own.document: own.use for own in reversed(counted)}  # `test` wins

    def _listed(self, file: Path) -> Saved | None:
        single = _SINGLE.fullmatch(file.name)
        try:
            if is_page_label(file.name):
                head = _values(file)
                count = len(head["tables"])
                label = validated(PageLabel, head | {"tables": []})
                facts = label.name, label.use, label.document, count
                return Saved(f"{label.document}-{label.page}", file, *facts, self._is_aside(file))
            if single and (head := _values(file)).get("use") in ("train", "test"):
                facts = printable(single[1]), head["use"], str(head.get("document", "")), 1
                return Saved(single[2], file, *facts, self._is_aside(file))
        except (OSError, BadRecord) as error:
            self._note(str(file), f"{file}: {getattr(error, 'strerror', None) or error}")
        except (LookupError, TypeError, AttributeError):
            self._note(str(file), f"{file}: it is not a label as `review` saves them")
        return None

    def _is_aside(self, file: Path) -> bool:
        return file.parent == self._withdrawn


def _single_ids(document: Document) -> dict[str, int]:
    """All that its tables could have had, each with its page."""
    places = product(range(1, document.pages + 1), range(1, _MOST_ON_A_PAGE + 1))
    return {
        hashlib.sha256(f"{document.sha} {page} {count}".encode()).hexdigest()[:12]: page or 1
        for page, count in ((0, 0), *places)
    }


def _values(file: Path) -> Any:
    return parse_json(decode_text(file.read_bytes(), set()))


def _fields(draft: Draft) -> dict[str, Any]:
    return json.loads(without_doubts(draft.as_table()).to_json())


def _require_usable(data: bytes, number: int, png: bytes) -> None:
    """By the very checks of `dataset`."""
    from ml.recipes.table.data.examining import examine  # slow to import
    from ml.recipes.table.formats.folder import Labelled

    picture = decode_image(png)
    if number:
        label = PageLabel.parse(data)
        if picture.size != label.size:
            raise BadRecord("its page is not the one that it was drawn on")
        tables = [table.cut_from(picture) for table in label.tables]
    else:
        tables = [(picture, TableFields.model_validate_json(data).as_table())]
    for image, table in tables:
        examine(Labelled("", b"", table), image.convert("L"))
