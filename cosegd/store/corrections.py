"""What people decided about images: a mask, a rejection or an acceptance.

Each is keyed by class and content. Every change is one revision, which is all or nothing, and can
be undone. Write through `open_beside_a_job`, so that a running job is no obstacle.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Row, exists, literal, select

from cosegd.errors import UsageError
from cosegd.image.pieces import count_pieces
from cosegd.store.keys import content_hash, digest
from cosegd.store.maps import decode_map, encode_map
from cosegd.store.records import measures
from cosegd.store.schema import accepted, corrections, maps, members, outcomes, revisions
from cosegd.store.writer import Writer, among

Verdict = Literal["mask", "reject", "accept"]

IN_FORCE = corrections.c.until.is_(None)
_STILL_ACCEPTED = 0.9  # the Jaccard that a later mask must have with the one that was accepted
_CONTENT = [column for column in corrections.c if column.name not in ("id", "since", "until")]


class Subject(NamedTuple):
    """One image of one class. `Result.subject` gives it."""

    class_id: int
    hash: str
    path: str
    width: int
    height: int
    outcome_id: int


class Decision(NamedTuple):
    """A verdict, ready for the index. It is small, so that many can wait for one revision."""

    subject: Subject
    verdict: Verdict
    columns: Mapping[str, Any] = {}


def drawn(subject: Subject, values: np.ndarray) -> Decision:
    """A person's mask: boolean, or unsigned integers that number its instances, with 0 for none."""
    if values.shape != (subject.height, subject.width):
        raise UsageError(
            f"the mask of {subject.path} has the shape {values.shape}, and its image "
            f"{subject.height, subject.width}"
        )
    inside, instance_map = values if values.dtype == bool else values > 0, None
    if values.dtype == bool:
        count = count_pieces(inside)
    else:
        held = values[inside]
        used = np.flatnonzero(np.bincount(held))
        numbers = np.zeros(int(held.max(initial=0)) + 1, np.min_scalar_type(count := len(used)))
        numbers[used] = np.arange(1, count + 1)
        numbered = np.zeros(values.shape, numbers.dtype)
        numbered[inside] = numbers[held]
        instance_map = encode_map(numbered)
    mask = encode_map(inside)
    columns = {"mask": mask, "instance_map": instance_map, "digest": content_hash(mask)}
    return Decision(subject, "mask", columns | measures({"mask": inside}, count))


def _revise(writer: Writer) -> int:
    return writer.add(revisions, made=time.time())


def _end(writer: Writer, revision: int, *conditions: ColumnElement[bool]) -> None:
    writer.execute(corrections.update().where(IN_FORCE, *conditions).values(until=revision))


def _of(class_id: int, key: str) -> tuple[ColumnElement[bool], ...]:
    return corrections.c.class_id == class_id, corrections.c.hash == key


def _mask_of(writer: Writer, outcome_id: int) -> bytes | None:
    """What is served: nothing where the class is absent."""
    query = select(maps.c.data).filter_by(outcome_id=outcome_id, name="mask")
    return next(iter(writer.values(query.join(outcomes).where(outcomes.c.present))), None)


def decide(writer: Writer, decisions: Iterable[Decision]) -> int:
    """Each replaces what its image had, but accepting leaves a person's mask as it is.

    Returns the revision.
    """
    with writer.transaction():
        revision = _revise(writer)
        for subject, verdict, columns in decisions:
            image, row = _of(subject.class_id, subject.hash), subject._asdict()
            outcome_id = row.pop("outcome_id")
            if verdict == "accept":
                if "mask" in writer.values(select(corrections.c.verdict).where(IN_FORCE, *image)):
                    continue
                columns = {"mask": _mask_of(writer, outcome_id)}
            _end(writer, revision, *image)
            added = writer.add(corrections, since=revision, verdict=verdict, **row, **columns)
            if verdict == "accept":
                writer.put(accepted, [{"correction_id": added, "outcome_id": outcome_id}])
    return revision


def clear(writer: Writer, images: Iterable[tuple[int, str]]) -> int:
    """End what is in force for these class ids and hashes. Returns the revision."""
    with writer.transaction():
        revision = _revise(writer)
        for image in images:
            _end(writer, revision, *_of(*image))
    return revision


def _repeat(writer: Writer, revision: int, correction_id: int, **changes: object) -> None:
    (row,) = writer.rows(select(*_CONTENT).filter_by(id=correction_id))
    added = writer.add(corrections, since=revision, **{**row._asdict(), **changes})
    seen = select(literal(added), accepted.c.outcome_id).where(
        accepted.c.correction_id == correction_id
    )
    writer.execute(accepted.insert().from_select(["correction_id", "outcome_id"], seen))


def undo(writer: Writer, revision: int) -> int:
    """Give the images that a revision touched what they had before it. Returns the new revision."""
    with writer.transaction():
        touched = writer.rows(
            select(*corrections.c["id", "class_id", "hash", "since", "until"]).where(
                (corrections.c.since == revision) | (corrections.c.until == revision)
            )
        )
        new = _revise(writer)
        for row in touched:
            _end(writer, new, *_of(row.class_id, row.hash))
        for row in touched:
            if row.since != revision:
                _repeat(writer, new, row.id)
    return new


def follow(writer: Writer, old_class: int, new_class: int) -> None:
    """Copy a class's corrections to another. Where both have one for an image, the later wins."""
    own = corrections.alias()
    later = exists().where(
        own.c.class_id == new_class,
        own.c.hash == corrections.c.hash,
        own.c.since > corrections.c.since,
    )
    query = select(corrections.c.id, corrections.c.hash).filter_by(class_id=old_class)
    with writer.transaction():
        if copied := writer.rows(query.where(IN_FORCE, ~later)):
            revision = _revise(writer)
            for correction_id, key in copied:
                _end(writer, revision, *_of(new_class, key))
                _repeat(writer, revision, correction_id, class_id=new_class)


def hand_over(writer: Writer, old_class: int, new_class: int) -> int:
    """Move a class's corrections to another. Returns how many it had."""
    with writer.transaction():
        follow(writer, old_class, new_class)
        if held := writer.rows(
            select(corrections.c.id).filter_by(class_id=old_class).where(IN_FORCE)
        ):
            _end(writer, _revise(writer), corrections.c.class_id == old_class)
    return len(held)


class Steering(NamedTuple):
    """What a class's next fit takes in."""

    masks: dict[str, Row[*tuple[Any, ...]]]  # by hash: the `id` and `digest`
    rejected: frozenset[str]

    @property
    def hashes(self) -> frozenset[str]:
        return self.rejected.union(self.masks)

    @property
    def digest(self) -> str | None:
        masks = sorted((key, row.digest) for key, row in self.masks.items())
        return digest(masks, sorted(self.rejected)) if masks or self.rejected else None


NONE = Steering({}, frozenset())


def steering(writer: Writer, class_id: int) -> Steering:
    query = select(*corrections.c["id", "hash", "verdict", "digest"]).filter_by(class_id=class_id)
    rows = writer.rows(query.where(IN_FORCE, corrections.c.verdict != "accept"))
    rejected = frozenset(row.hash for row in rows if row.verdict == "reject")
    return Steering({row.hash: row for row in rows if row.verdict == "mask"}, rejected)


def masks_of(writer: Writer, ids: Iterable[int]) -> dict[str, tuple[bytes, int, int]]:
    """By hash: the arguments of `decode_map`."""
    query = select(*corrections.c["hash", "mask", "height", "width"])
    rows = writer.rows(query.where(among(corrections.c.id, ids)))
    return {key: (mask, height, width) for key, mask, height, width in rows}


def _alike(first: bytes | None, second: bytes | None, height: int, width: int) -> bool:
    if first == second or first is None or second is None:
        return first == second
    a, b = decode_map(first, height, width), decode_map(second, height, width)
    return bool(np.count_nonzero(a & b) >= _STILL_ACCEPTED * np.count_nonzero(a | b))


def carry_acceptances(writer: Writer, class_id: int, snapshot_id: int) -> None:
    """A refit moves most masks a little. Those stay checked, and the others need another look."""
    query = select(corrections.c.hash, corrections.c.id).filter_by(class_id=class_id)
    if not (ids := writer.pairs(query.where(IN_FORCE, corrections.c.verdict == "accept"))):
        return
    now = (
        select(outcomes.c.hash, outcomes.c.id)
        .join(members)
        .where(members.c.snapshot_id == snapshot_id)
    )
    rows = []
    for key, outcome_id in writer.pairs(now.where(among(outcomes.c.hash, ids))).items():
        if _alike(_mask_of(writer, outcome_id), *masks_of(writer, [ids[key]])[key]):
            rows.append({"correction_id": ids[key], "outcome_id": outcome_id})
    writer.put(accepted, rows)
