"""A selection as a DataFrame."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from cosegd.results import columns as sql
from cosegd.results.selection import Selection
from cosegd.store.schema import members, outcomes

# Arrow, which pandas prefers where it is installed, cannot hold a name that is not UTF-8.
TEXT = pd.StringDtype("python", na_value=np.nan)
_MAY_BE_MISSING = (*sql.SIDES, "instances")
# A column with no SQL is an attribute of the snapshot.
COLUMNS: dict[str, tuple[Any, Any]] = {
    "label": (None, object),
    "path": (members.c.path, object),
    "confidence": (sql.CONFIDENCE, float),
    "present": (sql.PRESENT, bool),
    "area": (sql.AREA, float),
    **{side: (sql.of_mask(side), float) for side in sql.SIDES},
    "width": (outcomes.c.width, np.int64),
    "height": (outcomes.c.height, np.int64),
    "orientation": (outcomes.c.orientation, np.int64),
    "group": (members.c.group_number, np.int64),
    "hash": (outcomes.c.hash, object),
    "source": (members.c.locator, object),
    "words": (None, object),
    "instances": (sql.of_mask("instances", 0), float),
    "corrected": (sql.CORRECTED, bool),
    "checked": (sql.CHECKED, bool),
}


def table(selection: Selection, only: Collection[str] = COLUMNS) -> pd.DataFrame:
    """Each page becomes arrays at once, so that the rows never all exist as Python objects."""
    wanted = {name: each for name, each in COLUMNS.items() if name in ("label", "path", *only)}
    stored = {name: column for name, (column, _) in wanted.items() if column is not None}
    pieces = {name: [np.empty(0, dtype)] for name, (_, dtype) in wanted.items()}
    for snapshot, rows in selection.rows(sql.of_images(*stored.values())):
        if rows:
            page = dict(zip(stored, zip(*rows, strict=True), strict=True))
            for name, (_, dtype) in wanted.items():
                values = page[name] if name in page else [getattr(snapshot, name)] * len(rows)
                pieces[name].append(np.array(values, dtype))
    columns: dict[str, Any] = {}
    for name, (_, dtype) in wanted.items():
        joined = np.concatenate(pieces.pop(name))
        if dtype is object:
            columns[name] = pd.array(joined, TEXT, copy=False)
        elif name == "area":
            columns[name] = np.nan_to_num(joined).astype(np.int64)
        elif name in _MAY_BE_MISSING:
            whole = np.nan_to_num(joined).astype(np.int64)
            columns[name] = pd.arrays.IntegerArray(whole, np.isnan(joined))
        else:
            columns[name] = joined
    return pd.DataFrame(columns, copy=False)
