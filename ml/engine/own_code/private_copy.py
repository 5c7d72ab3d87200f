"""Imports a bundle so that it meets no other module of the same name, now or later.

Its modules are in `sys.modules` under a prefix. Each has an `__import__` of its own that adds the
prefix, so that an import inside a function finds the right module at any time. Pickles and
`importlib` look modules up by their plain names instead, which are lent to the copy in `active`.
"""

import atexit
import builtins
import inspect
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce, wraps
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ml.engine.base.errors import InputError
from ml.engine.own_code.bundle import Bundle, module_name_of

PREFIX = "trainwright_copy_"
_LOOK_UP_BY_NAME = {"importlib", "importlib.resources", "pkgutil", "pickle", "joblib"}


class PrivateCopy:
    """It runs from a temporary folder: the code may write beside itself, and the model may go."""

    _lock: ClassVar = threading.RLock()
    _active: ClassVar[list["PrivateCopy"]] = []

    def __init__(self, bundle: Bundle) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._contents = bundle.contents
        self._prefix = f"_{self.folder.name}"
        self._tops = {name.partition(".")[0] for name in self._contents.modules}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._process = os.getpid()
        atexit.register(self.close)
        bundle.write(self.folder)
        for name in self._contents.left_out:
            _link(self.folder / name, self._contents.origin / name)
        sys.modules[self._prefix] = ModuleType(self._prefix)
        sys.modules[self._prefix].__path__ = []
        sys.meta_path.insert(0, self)

    def close(self) -> None:
        if os.getpid() == self._process and self in sys.meta_path:
            sys.meta_path.remove(self)
            for name in [name for name in list(sys.modules) if name.startswith(self._prefix)]:
                del sys.modules[name]
            shutil.rmtree(self.folder, ignore_errors=True)

    def resolve(self, function: Any) -> Any:
        """What a reference means to this code."""
        if not isinstance(function, str):
            return function
        module, _, attribute = function.rpartition(":")
        if module.endswith(".py"):
            files = {self.folder / file: name for name, file in self._contents.modules.items()}
            module = files.get(Path(module), module_name_of(Path(module)))
        with self.active():
            return reduce(getattr, attribute.split("."), import_module(module))

    def module_in(self, file: str) -> ModuleType:
        name = next(name for name, own in self._contents.modules.items() if own == file)
        with self.active():
            return import_module(name)

    def imported(self) -> list[ModuleType]:
        names = (f"{self._prefix}.{name}" for name in self._contents.modules)
        return [sys.modules[name] for name in names if name in sys.modules]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Until the block ends, the plain names mean this copy's modules to the whole process."""
        if self._active[-1:] == [self]:  # also in a thread that the block waits for
            yield
            return
        with self._lock:
            others = self._take_plain_names()
            path = list(sys.path)
            self._active.append(self)
            try:
                yield
            finally:
                self._active.pop()
                self._take_plain_names()
                sys.modules.update(others)
                sys.path[:] = [p for p in sys.path if p in path or self.folder.name not in str(p)]

    def within(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function, updated=())
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self.active():
                return function(*arguments, **keywords)

        return call

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name in self._contents.modules and self._active[-1:] == [self]:
            return ModuleSpec(name, _Alias(f"{self._prefix}.{name}"))
        prefix, _dot, plain = name.partition(".")
        if prefix != self._prefix or plain not in self._contents.modules:
            return None
        own = self._contents.modules[plain]
        file = self.folder / own
        if not file.exists():
            raise InputError(
                f"the model needs {self._contents.origin / own}, which it does not carry "
                f"({self._contents.left_out.get(own)}); put that file there"
            )
        loader = _Source(name, str(file), self._builtins) if file.suffix == ".py" else None
        return spec_from_file_location(name, file, loader=loader)

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._tops:
            return _lent(builtins.__import__(name, globals, locals, fromlist, level), self)
        module = builtins.__import__(f"{self._prefix}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._prefix}.{top}"]

    def _take_plain_names(self) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if name.partition(".")[0] in self._tops]
        return {name: sys.modules.pop(name) for name in names}


class _Source(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _Alias(Loader):
    def __init__(self, real_name: str) -> None:
        self._real_name = real_name

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._real_name)


class _Lent:
    """A library whose functions run with the copy's modules under their plain names."""

    def __init__(self, module: ModuleType, copy: PrivateCopy) -> None:
        self.__module = module
        self.__copy = copy

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__module, name)
        return self.__copy.within(value) if inspect.isroutine(value) else _lent(value, self.__copy)


def _lent(value: Any, copy: PrivateCopy) -> Any:
    if isinstance(value, ModuleType) and value.__name__ in _LOOK_UP_BY_NAME:
        return _Lent(value, copy)
    return value


def _link(place: Path, original: Path) -> None:
    if place.is_dir() and not place.is_symlink():  # some of its files are carried
        for inner in original.glob("*"):
            _link(place / inner.name, inner)
    elif not os.path.lexists(place) and os.access(original, os.F_OK):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(original)
