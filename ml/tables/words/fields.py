"""The values in a label, as pydantic checks them. Every fault is a `BadRecord`."""

from __future__ import annotations

from typing import Annotated, Any, BinaryIO, TypeVar

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from ml.reading.parsing import BadRecord
from ml.tables.boxes import Box, enclose
from ml.tables.limits import MAX_LABEL_BYTES

Shape = TypeVar("Shape", bound=BaseModel)

_FARTHEST = 1e100  # so that an area stays finite
_Coordinate = Annotated[float, Field(gt=-_FARTHEST, lt=_FARTHEST)]
_Sides = Annotated[list[_Coordinate], Field(min_length=4, max_length=5)]
_Corners = Annotated[
    list[tuple[_Coordinate, _Coordinate]],
    Field(min_length=4, max_length=4),
    AfterValidator(lambda points: enclose((x, y, x, y) for x, y in points)),
]
_FlatCorners = Annotated[
    list[_Coordinate],
    Field(min_length=8, max_length=8),
    AfterValidator(lambda xy: (min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2]))),
]
_BOX: TypeAdapter[Any] = TypeAdapter(_Sides | _Corners | _FlatCorners)


def validated(shape: type[Shape], values: Any) -> Shape:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    place = f"'{'.'.join(map(str, fault['loc']))}'" if fault["loc"] else "it"
    problems = {"missing": "is missing", "model_type": "should be an object"}
    raise BadRecord(f"{place} {problems.get(fault['type'], fault['msg'].removeprefix('Input '))}")


def as_box(given: Any) -> Box:
    """x0, y0, x1, y1, perhaps with a fifth value; or four corner points, perhaps nested again."""
    is_nested = isinstance(given, list | tuple) and len(given) == 1
    try:
        x0, y0, x1, y1, *_ = _BOX.validate_python(given[0] if is_nested else given)
    except ValidationError:
        raise BadRecord(f"a box should be four numbers or four points, not {given!r:.60}") from None
    if x0 > x1 or y0 > y1:
        raise BadRecord(f"the box {given!r:.60} is not x0, y0, x1, y1")
    return x0, y0, x1, y1


def read_limited(file: BinaryIO, limit: int = MAX_LABEL_BYTES) -> bytes:
    data = file.read(limit + 1)
    if len(data) > limit:
        raise BadRecord(f"it is larger than the limit of {limit:,} bytes")
    return data
