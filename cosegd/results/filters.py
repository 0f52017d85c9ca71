"""What a query may ask of an image, and the SQL that asks it."""

from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import PurePath
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Text, case, cast, literal

from cosegd.errors import UsageError
from cosegd.store.schema import Name, members, outcomes


class Filters(TypedDict, total=False):
    """All must hold. None is the same as leaving one out. Bounds are inclusive."""

    path: str | PathLike[str] | None  # exact, relative to the class
    glob: str | None  # on the path; * also matches slashes
    min_confidence: float | None
    max_confidence: float | None
    present: bool | None
    min_area: float | None  # pixels, or a share of the image if it is a float up to 1.0
    max_area: float | None
    group: int | None
    run: int | None
    kind: str | None  # "masks", or "regions" for what `segment` stored


AREA = case((outcomes.c.present, outcomes.c.area), else_=0)  # an absent image's mask is empty


def checked(filters: Filters, label: str | Iterable[str] | None) -> dict[str, Any]:
    """The filters that were given, as plain values that pickle and go into JSON."""
    if unknown := filters.keys() - Filters.__annotations__.keys():
        known = ", ".join(["label", *Filters.__annotations__])
        raise TypeError(f"unknown filter {min(unknown)!r}: choose from {known}")
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    for name, value in given.items():
        if name == "path" and not isinstance(value, str):
            given[name] = PurePath(value).as_posix()
        elif name == "present":
            given[name] = bool(value)
        elif name in ("group", "run"):
            given[name] = int(value)
        elif name.endswith("confidence"):
            if not 0 <= value <= 1:
                raise UsageError(f"a confidence lies between 0 and 1, and {value} does not")
            given[name] = float(value)
        elif name.endswith("area"):
            if not value >= 0:
                raise UsageError(f"an area is 0 or more, and {value} is not")
            given[name] = int(value) if isinstance(value, Integral) else float(value)
    if label is not None:
        given["label"] = [label] if isinstance(label, str) else [str(each) for each in label]
    return given


def conditions(filters: dict[str, Any]) -> list[ColumnElement[bool]]:
    """On `members` joined with `outcomes`. The class, run and kind choose the view instead."""
    found = []
    for name, value in filters.items():
        if name == "path":
            found.append(members.c.path == value)
        elif name == "glob":
            pattern = cast(literal(value.replace("[!", "[^"), Name), Text)
            found.append(cast(members.c.path, Text).bool_op("GLOB")(pattern))
        elif name == "present":
            found.append(outcomes.c.present == value)
        elif name == "group":
            found.append(members.c.group_number == value)
        elif name.startswith(("min_", "max_")):
            measure: ColumnElement[Any] = AREA
            if name.endswith("confidence"):
                measure = outcomes.c.confidence
            elif isinstance(value, float) and value <= 1:
                measure = AREA / (outcomes.c.width * outcomes.c.height)
            found.append(measure >= value if name.startswith("min_") else measure <= value)
    return found
