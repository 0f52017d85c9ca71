"""Every mask that a store still has of an image: ours from every run, and people's."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import select

from cosegd.corrections.telling import Known
from cosegd.image.pieces import numbered_pieces
from cosegd.results.result import Result
from cosegd.store.index import Index
from cosegd.store.maps import decode_map
from cosegd.store.schema import classes, corrections, maps, outcomes
from cosegd.store.writer import among

_HASHES_A_QUERY = 200_000


@dataclass
class History:
    outcomes: list[int] = field(default_factory=list)  # in any class, the newest first
    was_absent: bool = False
    drawn: list[int] = field(default_factory=list)  # corrections, ended ones too
    pruned: bool = False  # the class had masks that are gone


def histories(index: Index, results: Collection[Result]) -> list[History]:
    """In the order of `results`."""
    hashes = sorted({result.hash for result in results})
    solved, drawn = defaultdict(list), defaultdict(list)
    query = select(*outcomes.c["hash", "id", "present"]).where(outcomes.c.area.is_not(None))
    for start in range(0, len(hashes), _HASHES_A_QUERY):
        some = among(outcomes.c.hash, hashes[start : start + _HASHES_A_QUERY])
        for row in index.rows(query.where(some).order_by(outcomes.c.id.desc())):
            solved[row.hash].append(row)
    people = select(*corrections.c["class_id", "hash", "id"]).filter_by(verdict="mask")
    for class_id, key, id in index.rows(people.order_by(corrections.c.id.desc())):
        drawn[class_id, key].append(id)
    pruned = {id for (id,) in index.rows(select(classes.c.id).where(classes.c.history_pruned))}
    return [
        History(
            [row.id for row in solved[result.hash]],
            not all(row.present for row in solved[result.hash]),
            drawn[result.subject.class_id, result.hash],
            result.subject.class_id in pruned,
        )
        for result in results
    ]


def our_masks(index: Index, history: History, shape: tuple[int, int]) -> Iterator[Known]:
    query = select(maps.c.name, maps.c.data).where(maps.c.name.in_(["mask", "instances"]))
    for outcome_id in history.outcomes:
        if stored := dict[str, bytes](index.rows(query.filter_by(outcome_id=outcome_id))):
            yield _known(stored["mask"], stored.get("instances"), shape, specks=False)


def drawn_masks(index: Index, history: History, shape: tuple[int, int]) -> Iterator[Known]:
    query = select(corrections.c.mask, corrections.c.instance_map)
    for id in history.drawn:
        for mask, instances in index.rows(query.filter_by(id=id)):
            yield _known(mask, instances, shape, specks=True)


def _known(mask: bytes, instances: bytes | None, shape: tuple[int, int], *, specks: bool) -> Known:
    inside: np.ndarray = decode_map(mask, *shape)
    if instances:
        return Known(inside, decode_map(instances, *shape))
    return Known(inside, numbered_pieces(inside, specks=specks))
