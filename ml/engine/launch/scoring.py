"""The recipe with which `evaluate` runs on a model that carries other code than today's."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ml.engine.base.files import read_json, write_json
from ml.engine.own_code.bundle import Bundle, Contents
from ml.engine.own_code.graft import graft
from ml.engine.own_code.private_copy import PrivateCopy
from ml.engine.own_code.reach import Halves
from ml.engine.recipe.model_folder import code_of, manifest_of
from ml.engine.recipe.recipe import Recipe

_CONTENTS = "contents.json"


def save_for_grafting(today: Bundle, folder: Path) -> None:
    today.write(folder / "files")
    write_json(folder / _CONTENTS, today.contents.model_dump(mode="json"))


@contextmanager
def own_recipe(model: Path) -> Iterator[tuple[Recipe, PrivateCopy]]:
    code = code_of(model)
    assert code
    with closing(PrivateCopy(code)) as copy, copy.active():
        yield copy.resolve(manifest_of(model).recipe), copy


@contextmanager
def grafted_recipe(
    model: Path, reference: str, folder: Path
) -> Iterator[tuple[Recipe, PrivateCopy]]:
    """Today's recipe, as saved in `folder`, with the model's own definitions grafted on.

    It is a private copy, so that nothing of the graft outlives the block.
    """
    today = Bundle.read(folder / "files", Contents(**read_json(folder / _CONTENTS)))
    code = code_of(model)
    assert code
    with own_recipe(model) as (theirs, earlier), closing(PrivateCopy(today)) as copy:
        recipe = copy.resolve(reference)
        loads = copy.resolve(recipe.load), earlier.resolve(theirs.load)
        graft(copy, earlier, (Halves(today), Halves(code)), loads)
        with copy.active():
            yield recipe, copy
