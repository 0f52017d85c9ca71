"""Solved images. Readers reach them only through a snapshot."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from sqlalchemy import bindparam, select
from sqlalchemy.dialects.sqlite import insert

from cosegd.store.maps import encode_map
from cosegd.store.schema import maps, outcomes
from cosegd.store.writer import Writer, among

# Built once: that costs more than running them.
_ADD_OUTCOME = insert(outcomes).on_conflict_do_nothing()
_ITS_ID = select(outcomes.c.id).filter_by(solution=bindparam("solution"), hash=bindparam("hash"))
_ADD_MAP = insert(maps).values(outcome_id=_ITS_ID.scalar_subquery()).on_conflict_do_nothing()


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
    shared = {"solution": solution, "group_number": number}
    rows = [{**shared, "hash": key, **found.columns} for key, found in records.items()]
    map_rows = [
        {"solution": solution, "hash": key, "name": name, "data": data}
        for key, found in records.items()
        for name, data in found.maps.items()
    ]
    with writer.transaction():
        writer.execute(_ADD_OUTCOME, rows)
        writer.execute(_ADD_MAP, map_rows)
