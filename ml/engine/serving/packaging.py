"""A model folder as an MLflow model, which can be served where Trainwright is not installed."""

from __future__ import annotations

import base64
import hashlib
import io
import shutil
import warnings
import zipfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

from ml.engine import tracking
from ml.engine.project.project import Project
from ml.engine.recipe.model_folder import load_folder, manifest_of, shipped_models
from ml.engine.recipe.references import BUILT_IN, load_recipe

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

_PACKAGES = ("trainwright", "ml", "pipelines")
_UNNAMED = (0, 1)
"""MLflow drops any column that a signature lacks. It makes 0 of a plain list, and 1 shows that
rows had more values than that."""
_KEEPS_RECORDS_WHOLE = "_"
"""Unless some column is an array, MLflow spreads a single record's vector over several rows.
A vector's own column cannot be one, since CSV gives it as text."""


def as_pyfunc(model: Path, project: Project, workspace: Path) -> Path:
    import mlflow.pyfunc

    code = manifest_of(model).code
    requirements = code.requirements if code else project.recipe.requirements
    # A user's model may read columns that it does not name, so none can be declared for it.
    is_ours = project.model_recipe in BUILT_IN or (code and set(code.load) & _built_in_loads())
    loaded = load_folder(model) if is_ours else None
    columns = list(loaded._served_columns) if loaded else []
    vectors = list(getattr(loaded, "_served_vectors", ()))
    shutil.copytree(model, workspace / "model")  # MLflow names an artifact after its folder
    wheel, packed = _wheel()
    with warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(
            str(workspace / "pyfunc"),
            python_model=str(Path(tracking.__file__).with_name("pyfunc.py")),
            artifacts={"model": str(workspace / "model")},
            model_config={"columns": columns, "vectors": vectors},
            signature=_signature(columns, vectors),
            pip_requirements=[f"wheels/{wheel}", *requirements, *getattr(loaded, "_needs", ())],
        )
    (workspace / "pyfunc" / "wheels").mkdir()
    (workspace / "pyfunc" / "wheels" / wheel).write_bytes(packed)
    return workspace / "pyfunc"


def _built_in_loads() -> set[object]:
    """A recipe that extends one of ours may keep its kind of model."""
    return {load_recipe(name).load for name in BUILT_IN}


def _signature(columns: list[str], vectors: list[str]) -> ModelSignature:
    """Optional and of any type: the model checks values itself, and says what is wrong."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, Schema

    names: list = [*_UNNAMED, *columns]
    inputs: list = [ColSpec(AnyType(), name, required=False) for name in names]
    if vectors and _KEEPS_RECORDS_WHOLE not in columns:
        inputs.append(ColSpec(Array(AnyType()), _KEEPS_RECORDS_WHOLE, required=False))
    return ModelSignature(Schema(inputs) if columns else None, Schema([ColSpec(AnyType())]))


@cache
def _wheel() -> tuple[str, bytes]:
    """Of this very installation, since no package index has Trainwright. It has no models in it."""
    package = distribution("trainwright")
    stem = f"trainwright-{package.version}"
    root = Path(__file__).parents[3]
    models = set(shipped_models().values())
    files = {
        file.relative_to(root).as_posix(): file.read_bytes()
        for name in _PACKAGES
        for file in sorted((root / name).rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts and models.isdisjoint(file.parents)
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (package.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return f"{stem}-py3-none-any.whl", wheel.getvalue()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
