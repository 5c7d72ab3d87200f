"""The files of a project's own recipe, and what of them each step's key holds."""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ml.engine.base.config import Config, digest
from ml.engine.base.errors import ProjectError
from ml.engine.own_code.bundle import Bundle, Contents, Repository, parsed, sha256
from ml.engine.own_code.data_files import SECRET, find_data_files, is_secret
from ml.engine.own_code.modules import find_modules
from ml.engine.own_code.reach import Code, Halves, own_names, starting_names
from ml.engine.recipe.extension import built_in_loader
from ml.engine.recipe.recipe import Recipe, Step
from ml.engine.recipe.references import BUILT_IN, RECIPE_FOLDERS

_AS_IMPORTED: dict[tuple[object, ...], Bundle | None] = {}


class RecipeCode:
    """Both bundles are None for a built-in recipe."""

    def __init__(
        self, reference: str, recipe: Recipe, steps: Mapping[str, Step], barred: Sequence[Path]
    ) -> None:
        """`barred` holds the project's data and our state, of which no model carries anything."""
        self._reference = reference
        self._recipe = recipe
        self._steps = steps
        self._barred = barred
        self.is_reread = False
        # Options may choose another `evaluate`, which a model's code names with its version.
        evaluations = [
            (getattr(step.run, "__qualname__", None), step.version)
            for step in _with_replaced(steps.get("evaluate"))
        ]
        key = (reference, *self._references(), *evaluations, *barred)
        if key not in _AS_IMPORTED:
            _AS_IMPORTED[key] = self.on_disk()
        self.imported = _AS_IMPORTED[key]
        """As it was when this process imported the recipe, whatever has been edited since."""

    def as_on_disk(self) -> Self:
        """For a process that lives long and only plans. A run would import the recipe anew."""
        fresh = copy(self)
        fresh.imported, fresh.is_reread = self.on_disk(), True
        return fresh

    def key_parts(self, step: str) -> dict[str, str]:
        """Empty for a step that runs none of the user's code."""
        if not (self.imported and self._starts[step]):
            return {}
        if step == "evaluate":  # it scores other versions too, which may need any of today's code
            measure = digest(sorted(Halves(self.imported).measure))
            return {"code": self.imported.digest, "measure": measure}
        texts = self._of_step(self.imported, step)
        return {"code": digest([texts, Code(self.imported).files_within_reach(texts)])}

    def is_edited(self, step: str) -> bool:
        """Since it was imported. Only modules count, as steps may write other files beside them."""
        if not (self.imported and self._starts[step]):
            return False
        now = self.on_disk()
        return now is None or self._of_step(now, step) != self._of_step(self.imported, step)

    def on_disk(self) -> Bundle | None:
        if self._reference in BUILT_IN:
            return None
        modules = find_modules([self._reference, *self._references()], self._recipe.requirements)
        if not modules:
            return None
        self._require_own_neighbours(modules)
        first = next(iter(modules.values()))
        left_out = {file: SECRET for file in modules.values() if file != first and is_secret(file)}
        sources = {file: _read(file) for file in modules.values() if file not in left_out}
        trees = {file: parsed(source) for file, source in sources.items() if file.suffix == ".py"}
        named = find_data_files(trees, modules, self._barred)
        repository = Repository(first)
        named |= dict.fromkeys(
            repository.ignored(file for file, why in named.items() if not why), "ignored by git"
        )
        left_out |= {path: why for path, why in named.items() if why and path not in sources}
        sources |= {file: _read(file) for file in named if file not in left_out}
        origin = Path(os.path.commonpath([path.parent for path in (*sources, *left_out)]))

        def name(path: Path) -> str:
            return path.relative_to(origin).as_posix()

        # A project that only pretrains has no `evaluate`.
        evaluations = list(_with_replaced(self._steps.get("evaluate")))
        measure = [part for step in evaluations for part in (step.run, *_own_bases(step))]
        files = {name(file): data for file, data in sorted(sources.items())}
        contents = Contents(
            origin=origin,
            modules={module: name(file) for module, file in sorted(modules.items())},
            files={file: sha256(data) for file, data in files.items()},
            left_out={name(path): why for path, why in sorted(left_out.items())},
            git=repository.commit(sources),
            load=starting_names(self._recipe.load, modules),
            evaluate=[start for part in measure for start in starting_names(part, modules)],
            evaluate_versions=[step.version for step in evaluations],
            requirements=list(self._recipe.requirements),
        )
        return Bundle(contents, files)

    def _of_step(self, bundle: Bundle, step: str) -> list[str]:
        recipe = self._reference.rpartition(":")[2].partition(".")[0]
        everything = [recipe, *(name for names in self._starts.values() for name in names)]
        return Code(bundle).of_step(self._starts[step], everything)

    @cached_property
    def _starts(self) -> dict[str, list[str]]:
        modules = self.imported.contents.modules if self.imported else {}
        return {
            name: [start for part in self._parts(step) for start in own_names(part, modules)]
            for name, step in self._steps.items()
        }

    def _parts(self, step: Step) -> Iterator[Any]:
        """The functions and classes that its output depends on."""
        recipe = self._recipe
        if step._extension or not recipe._extension or not recipe._built_in:
            yield from (each.run for each in _with_replaced(step))
            kinds = [recipe.sources[name] for name in step.inputs if name in recipe.sources]
            for kind in (step.config, *kinds, *([recipe.options] if step.options else [])):
                yield from kind.__mro__
        # A model holds the code that predicts with it.
        if step.name in ("model", "evaluate") and not built_in_loader(recipe):
            yield from filter(None, (recipe.load, recipe.predict))

    def _references(self) -> Iterator[str]:
        recipe = self._recipe
        hooks = (recipe.load, recipe.check, recipe.predict, recipe.score)
        steps = (each for step in self._steps.values() for each in _with_replaced(step))
        functions = (*hooks, *(step.run for step in steps))
        return (function for function in functions if isinstance(function, str))

    def _require_own_neighbours(self, modules: Mapping[str, Path]) -> None:
        """Python imports one module of each name, even for two recipes in different folders."""
        folder = Path(self._reference.rpartition(":")[0]).parent
        for module, file in modules.items():
            depth = module.count(".")
            if file.stem == "__init__":
                depth += 1
            root = file.parents[depth]
            own = folder / file.relative_to(root)
            if {root, folder} <= RECIPE_FOLDERS and own.is_file() and _read(own) != _read(file):
                raise ProjectError(
                    f"{self._reference} imports {module}, but another project's recipe has already "
                    f"imported {file} under that name. Rename one of them"
                )


def _with_replaced(step: Step | None) -> Iterator[Step]:
    while step:
        yield step
        step = step._replaces


def _own_bases(step: Step) -> list[type]:
    return [base for base in step.config.__mro__ if base not in Config.__mro__]


def _read(file: Path) -> bytes:
    """A package needs no `__init__.py`, but its copy gets an empty one."""
    return file.read_bytes() if file.exists() else b""
