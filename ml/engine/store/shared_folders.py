"""Folders that many outputs hold, such as a prepared file, under a digest of what made them.

Each output gets hard links, so it is whole by itself and takes no more space. Losing the folders
here costs only time. `gc` keeps one for as long as an output has a folder of its name.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.engine.base.files import flush, read_note, write_json

_SIZES = "sizes.json"


@dataclass(frozen=True)
class SharedFolders:
    shared_work: Path

    @property
    def root(self) -> Path:
        return self.shared_work / "folders"

    def recall(self, folder: Path) -> bool:
        """Fills it from the one of its name, if that is here and whole."""
        kept = self.root / folder.name
        sizes = read_note(kept / _SIZES, {})
        with suppress(FileNotFoundError):
            if sizes and all((kept / name).stat().st_size == n for name, n in sizes.items()):
                folder.mkdir(parents=True, exist_ok=True)
                for name in sizes:
                    link(kept / name, folder / name)
                return True
        return False

    def keep(self, folder: Path) -> None:
        """It has files alone, which never change again."""
        kept = self.root / folder.name
        with self.temporary() as name:
            new = Path(name, "new")  # the temporary folder itself is closed to other users
            shutil.copytree(folder, new, copy_function=link)
            for file in new.iterdir():
                flush(file)
            write_json(new / _SIZES, {f.name: f.stat().st_size for f in folder.iterdir()})
            shutil.rmtree(kept, ignore_errors=True)  # a damaged one
            with suppress(OSError):  # another run was quicker
                new.rename(kept)

    def holds(self, file: Path) -> bool:
        """It is a link to a file that is kept here, and so has reached the disk."""
        kept = self.root / file.parent.name / file.name
        return kept.is_file() and kept.samefile(file)

    def temporary(self) -> TemporaryDirectory[str]:
        """On the store's file system, so that its files can be linked."""
        self.root.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(dir=self.root)


def link(file: str | Path, place: str | Path) -> None:
    Path(place).unlink(missing_ok=True)
    try:
        os.link(file, place)
    except OSError:  # not every file system has links
        shutil.copyfile(file, place)
