"""Solved images. Readers reach them only through a snapshot."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from sqlalchemy import func, select

from cosegd.store.maps import encode_map
from cosegd.store.schema import maps, outcomes
from cosegd.store.writer import Writer, among


class Record(NamedTuple):
    """An outcome as a worker sends it: small, and ready for the index."""

    columns: dict[str, object]
    maps: dict[str, bytes]


class Solved(NamedTuple):
    outcome_id: int
    group_number: int


def _extent(mask: np.ndarray | None) -> dict[str, object]:
    extent: dict[str, object] = dict.fromkeys(("area", "x0", "y0", "x1", "y1"))
    if mask is not None:
        extent["area"] = int(np.count_nonzero(mask))
        for axis, name in enumerate("xy"):
            if len(used := np.flatnonzero(mask.any(axis=axis))):
                extent |= {f"{name}0": int(used[0]), f"{name}1": int(used[-1]) + 1}
    return extent


def record(
    images: Mapping[str, np.ndarray], confidence: float | None, present: bool, orientation: int
) -> Record:
    height, width = next(iter(images.values())).shape
    columns = {
        "height": height,
        "width": width,
        "orientation": orientation,
        "confidence": None if confidence is None else float(confidence),
        "present": bool(present),
        **_extent(images.get("mask")),
    }
    return Record(columns, {name: encode_map(values) for name, values in images.items()})


def solved_among(writer: Writer, solution: str, hashes: Iterable[str]) -> dict[str, Solved]:
    query = select(outcomes.c.hash, outcomes.c.id, outcomes.c.group_number).where(
        outcomes.c.solution == solution, among(outcomes.c.hash, hashes)
    )
    return {key: Solved(*rest) for key, *rest in writer.rows(query)}


def add_group(writer: Writer, solution: str, number: int, records: Mapping[str, Record]) -> None:
    """An outcome is never replaced, since a snapshot may already show it."""
    with writer.transaction():
        existing = solved_among(writer, solution, records)
        new = [(key, found) for key, found in records.items() if key not in existing]
        first_id = (writer.values(select(func.max(outcomes.c.id)))[0] or 0) + 1
        shared = {"solution": solution, "group_number": number}
        outcome_rows, map_rows = [], []
        for outcome_id, (key, found) in enumerate(new, first_id):
            outcome_rows.append({**shared, "id": outcome_id, "hash": key, **found.columns})
            map_rows += [
                {"outcome_id": outcome_id, "name": name, "data": data}
                for name, data in found.maps.items()
            ]
        writer.execute(outcomes.insert(), outcome_rows)
        writer.execute(maps.insert(), map_rows)
