"""Solved images. Readers reach them only through a snapshot."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import bindparam, select
from sqlalchemy.dialects.sqlite import insert

from cosegd.image.pieces import numbered_pieces
from cosegd.store.maps import encode_map
from cosegd.store.schema import maps, outcomes
from cosegd.store.writer import Writer, among

# Built once: that costs more than running them.
_ADD_OUTCOME = insert(outcomes).on_conflict_do_nothing()
_ITS_ID = select(outcomes.c.id).filter_by(solution=bindparam("solution"), hash=bindparam("hash"))
_ADD_MAP = insert(maps).values(outcome_id=_ITS_ID.scalar_subquery()).on_conflict_do_nothing()


class Record(NamedTuple):
    """An outcome as a worker sends it: small, and ready for the index."""

    columns: dict[str, Any]
    maps: dict[str, bytes]


class Solved(NamedTuple):
    outcome_id: int
    group_number: int


def measures(maps: Mapping[str, np.ndarray], instances: int | None = None) -> dict[str, object]:
    """The columns that describe the maps "mask" and "instances". Their count may be given."""
    found: dict[str, object] = dict.fromkeys(("area", "x0", "y0", "x1", "y1", "instances"))
    if "mask" in maps:
        mask = maps["mask"]
        if instances is None:
            numbered = maps["instances"] if "instances" in maps else numbered_pieces(mask)
            instances = int(numbered.max())
        found |= {"area": int(np.count_nonzero(mask)), "instances": instances}
        for axis, name in enumerate("xy"):
            if len(used := np.flatnonzero(mask.any(axis=axis))):
                found |= {f"{name}0": int(used[0]), f"{name}1": int(used[-1]) + 1}
    return found


def record(
    images: Mapping[str, np.ndarray],
    confidence: float | None,
    present: bool,
    orientation: int,
    scores: Sequence[float] | None = None,
) -> Record:
    height, width = next(iter(images.values())).shape
    columns = {
        "height": height,
        "width": width,
        "orientation": orientation,
        "confidence": None if confidence is None else float(confidence),
        "present": bool(present),
        "scores": None if scores is None else [float(score) for score in scores],
        **measures(images),
    }
    return Record(columns, {name: encode_map(values) for name, values in images.items()})


def load(writer: Writer, outcome_id: int) -> Record:
    (row,) = writer.rows(select(outcomes).filter_by(id=outcome_id))
    stored = writer.pairs(select(maps.c.name, maps.c.data).filter_by(outcome_id=outcome_id))
    return Record(dict(row._mapping), stored)


def solved_among(writer: Writer, solution: str, hashes: Iterable[str]) -> dict[str, Solved]:
    query = select(outcomes.c.hash, outcomes.c.id, outcomes.c.group_number).where(
        outcomes.c.solution == solution, among(outcomes.c.hash, hashes)
    )
    return {key: Solved(*rest) for key, *rest in writer.rows(query)}


def add(
    writer: Writer, solution: str, groups: Mapping[str, int], records: Mapping[str, Record]
) -> None:
    """An outcome is never replaced, since a snapshot may already show it."""
    rows = [
        {"solution": solution, "group_number": groups[key], "hash": key, **found.columns}
        for key, found in records.items()
    ]
    map_rows = [
        {"solution": solution, "hash": key, "name": name, "data": data}
        for key, found in records.items()
        for name, data in found.maps.items()
    ]
    with writer.transaction():
        writer.execute(_ADD_OUTCOME, rows)
        writer.execute(_ADD_MAP, map_rows)
