"""What a query may ask of an image, and the SQL that asks it."""

import json
from collections.abc import Iterable, Mapping
from numbers import Integral
from os import PathLike
from pathlib import PurePath
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, LargeBinary, Text, cast, exists, func, select

from cosegd.errors import UsageError
from cosegd.results import columns
from cosegd.results.view import Kind
from cosegd.store.schema import members, outcomes

StrPath = str | PathLike[str]


class Filters(TypedDict, total=False):
    """What `images`, `table`, `export`, `report` and `evaluate` keep.

    All must hold, and None is the same as leaving one out. Bounds are inclusive. Of a list, any
    one may match.

    Attributes
    ----------
    path : str, path or list
        Exact, and relative to the class.
    glob : str or list
        A pattern for the path. Case counts, and ``*`` also matches ``/``.
    hash : str or list
        The key of the file's bytes, as in `Result.hash`.
    min_confidence, max_confidence : float
        From 0 to 1.
    present : bool
        Whether the class was found in the image.
    doubtful : bool
        Whether it was not found, and no person has said so too. Such an image is no negative.
    min_area, max_area : int or float
        Pixels, or a share of the image if it is a float up to 1.0.
    group : int
        One group of each class.
    corrected, checked : bool
        Whether the mask is a person's, and whether a person drew or accepted it.
    rejected : bool
        True gives the images that a person rejected, which are otherwise left out.
    include_rejected : bool
        True gives those and the others.
    run : int
        That run's results instead of the newest.
    kind : {"masks", "regions"}
        "regions" is what `cosegd segment` stored, and the default where a store has no masks.
    """

    path: StrPath | Iterable[StrPath] | None
    glob: str | Iterable[str] | None
    hash: str | Iterable[str] | None
    min_confidence: float | None
    max_confidence: float | None
    present: bool | None
    doubtful: bool | None
    min_area: float | None
    max_area: float | None
    group: int | None
    corrected: bool | None
    checked: bool | None
    rejected: bool | None
    include_rejected: bool | None
    run: int | None
    kind: Kind | None


_FLAGS = {
    "present": columns.PRESENT,
    "doubtful": columns.DOUBTFUL,
    "corrected": columns.CORRECTED,
    "checked": columns.CHECKED,
    "rejected": columns.REJECTED,
}


def _text(value: StrPath) -> str:
    return value if isinstance(value, str) else PurePath(value).as_posix()


def checked(filters: Mapping[str, Any], label: str | Iterable[str] | None) -> dict[str, Any]:
    """The filters that were given, as plain values that pickle and go into JSON."""
    if unknown := filters.keys() - Filters.__annotations__.keys():
        known = ", ".join(["label", *Filters.__annotations__])
        raise TypeError(f"unknown filter {min(unknown)!r}: choose from {known}")
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    for name, value in given.items():
        if name in ("path", "glob", "hash"):
            one = isinstance(value, str | PathLike)
            given[name] = _text(value) if one else [_text(each) for each in value]
        elif name in (*_FLAGS, "include_rejected"):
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


def _each(values: str | Iterable[str]) -> ColumnElement[str]:
    """As rows, since SQLite limits the number of bound values."""
    listed = json.dumps([values] if isinstance(values, str) else list(values))
    return func.json_each(listed).table_valued("value").c.value


def has_path(paths: str | Iterable[str]) -> ColumnElement[bool]:
    if isinstance(paths, str):
        return members.c.path == paths
    return members.c.path.in_(select(cast(_each(paths), LargeBinary)))


def conditions(filters: Mapping[str, Any]) -> list[ColumnElement[bool]]:
    """For a query from `columns.of_images`. The class, run and kind choose the view instead."""
    found = []
    for name, value in filters.items():
        if name == "path":
            found.append(has_path(value))
        elif name == "glob":
            pattern = func.replace(_each(value), "[!", "[^")
            matches = cast(members.c.path, Text).bool_op("GLOB")(pattern)
            found.append(exists().where(matches).correlate(members))
        elif name == "hash":
            found.append(outcomes.c.hash.in_(select(_each(value))))
        elif name in _FLAGS:
            found.append(_FLAGS[name] == value)
        elif name == "group":
            found.append(members.c.group_number == value)
        elif name.startswith(("min_", "max_")):
            measure: ColumnElement[Any] = columns.AREA
            if name.endswith("confidence"):
                measure = columns.CONFIDENCE
            elif isinstance(value, float) and value <= 1:
                measure = columns.AREA / (outcomes.c.width * outcomes.c.height)
            found.append(measure >= value if name.startswith("min_") else measure <= value)
    return found
