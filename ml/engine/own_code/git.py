"""What git knows of some files. Without git, or outside a repository, it knows nothing."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ml.engine.own_code.bundle import Commit


class Repository:
    def __init__(self, file: Path) -> None:
        """The one that holds the file. One that ignores the file, as in `.venv`, does not count."""
        self._root = file.parent
        top = self._ask("rev-parse", "--show-toplevel").rstrip("\n")
        self._exists = bool(top)
        if top:
            self._root = Path(top)
            self._exists = not self.ignored([file])

    def ignored(self, files: Iterable[Path]) -> set[Path]:
        inside = self._inside(files)
        said = self._ask("check-ignore", "-z", "--stdin", text="\0".join(inside)) if inside else ""
        return {inside[name] for name in said.split("\0") if name}

    def commit(self, files: Iterable[Path]) -> Commit | None:
        """Changes to other files do not make it dirty."""
        head = self._ask("rev-parse", "--verify", "--quiet", "HEAD").strip() if self._exists else ""
        if not head:
            return None
        names = self._inside(files)
        changes = self._ask("--literal-pathspecs", "status", "--porcelain", "-uall", "--", *names)
        return Commit(id=head, dirty=bool(changes))

    def _inside(self, files: Iterable[Path]) -> dict[str, Path]:
        real = {file.resolve(): file for file in files} if self._exists else {}
        return {str(path): file for path, file in real.items() if path.is_relative_to(self._root)}

    def _ask(self, *arguments: str, text: str = "") -> str:
        if not shutil.which("git"):
            return ""
        command = ["git", "--no-optional-locks", "-C", str(self._root), *arguments]
        done = subprocess.run(command, input=os.fsencode(text), capture_output=True)
        return os.fsdecode(done.stdout)
