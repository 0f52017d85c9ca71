"""A selection as a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import case, select

from cosegd.results.filters import AREA
from cosegd.results.selection import Selection
from cosegd.store.schema import members, outcomes

# Arrow, which pandas prefers where it is installed, cannot hold a name that is not UTF-8.
TEXT = pd.StringDtype("python", na_value=np.nan)
_SIDES = ("x0", "y0", "x1", "y1")
_COLUMNS: dict[str, tuple[Any, Any]] = {
    "path": (members.c.path, object),
    "confidence": (outcomes.c.confidence, float),
    "present": (outcomes.c.present, bool),
    "area": (AREA, float),
    **{side: (case((outcomes.c.present, outcomes.c[side])), float) for side in _SIDES},
    "width": (outcomes.c.width, np.int64),
    "height": (outcomes.c.height, np.int64),
    "orientation": (outcomes.c.orientation, np.int64),
    "group": (members.c.group_number, np.int64),
    "hash": (outcomes.c.hash, object),
    "source": (members.c.locator, object),
}
_QUERY = select(*(column for column, _ in _COLUMNS.values())).join_from(members, outcomes)


def table(selection: Selection) -> pd.DataFrame:
    """Each page becomes arrays at once, so that the rows never all exist as Python objects."""
    types = {"label": object} | {name: dtype for name, (_, dtype) in _COLUMNS.items()}
    pieces = {name: [np.empty(0, dtype)] for name, dtype in types.items()}
    for snapshot, rows in selection.rows(_QUERY):
        if rows:
            labels = [snapshot.label] * len(rows)
            for name, column in zip(types, (labels, *zip(*rows, strict=True)), strict=True):
                pieces[name].append(np.array(column, types[name]))
    columns: dict[str, Any] = {}
    for name, dtype in types.items():
        values = np.concatenate(pieces.pop(name))
        if dtype is object:
            columns[name] = pd.array(values, TEXT, copy=False)
        elif name == "area":
            columns[name] = np.nan_to_num(values).astype(np.int64)
        elif name in _SIDES:
            whole = np.nan_to_num(values).astype(np.int64)
            columns[name] = pd.arrays.IntegerArray(whole, np.isnan(values))
        else:
            columns[name] = values
    return pd.DataFrame(columns, copy=False)
