"""Solved images. Readers reach them only through a snapshot."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.dialects.sqlite import insert

from cosegd.store.records import Record
from cosegd.store.schema import maps, outcomes
from cosegd.store.writer import Writer, among

# Built once: that costs more than running them.
_ADD_OUTCOME = insert(outcomes).on_conflict_do_nothing()
_ITS_ID = select(outcomes.c.id).filter_by(solution=bindparam("solution"), hash=bindparam("hash"))
_ADD_MAP = insert(maps).values(outcome_id=_ITS_ID.scalar_subquery()).on_conflict_do_nothing()


class Solved(NamedTuple):
    outcome_id: int
    group_number: int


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
