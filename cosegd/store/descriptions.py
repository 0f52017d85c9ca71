"""Which batch holds each image's description, and which images were refused."""

from collections.abc import Iterable, Mapping

import numpy as np
from sqlalchemy import Select, select

from cosegd.errors import CosegdError
from cosegd.store.batches import WrittenBatch, unpack
from cosegd.store.folder import BatchFolder
from cosegd.store.index import Index
from cosegd.store.schema import batches, descriptions, refusals
from cosegd.store.writer import Writer, among


def _lookup(describe_key: str, hashes: Iterable[str], *, damaged: bool = False) -> Select[str, str]:
    return (
        select(descriptions.c.hash, batches.c.name)
        .join(batches)
        .where(descriptions.c.describe_key == describe_key, among(descriptions.c.hash, hashes))
        .where(batches.c.damaged == damaged)
    )


def load_description(index: Index, describe_key: str, key: str) -> Mapping[str, np.ndarray]:
    found = index.rows(_lookup(describe_key, [key]))
    if not found:
        raise CosegdError("this image's arrays were pruned or lost: only its results are kept")
    return unpack(BatchFolder.of(index), found[0].name, key)


def locate(
    writer: Writer, describe_key: str, hashes: Iterable[str], *, damaged: bool = False
) -> dict[str, str]:
    """The batch of each image that has a sound description, or else a damaged one."""
    return writer.pairs(_lookup(describe_key, hashes, damaged=damaged))


def add_batch(writer: Writer, describe_key: str, class_id: int, batch: WrittenBatch) -> None:
    with writer.transaction():
        batch_id = writer.add(
            batches, name=batch.name, size=batch.size, describe_key=describe_key, class_id=class_id
        )
        shared = {"describe_key": describe_key, "batch_id": batch_id}
        writer.put(descriptions, [{**shared, "hash": key} for key in batch.hashes])


def mark_damaged(writer: Writer, names: Iterable[str]) -> None:
    writer.execute(batches.update().where(among(batches.c.name, names)).values(damaged=True))


def classes_to_repair(writer: Writer, describe_key: str) -> set[int]:
    query = select(batches.c.class_id).filter_by(describe_key=describe_key, damaged=True)
    return set(writer.values(query))


def drop_damaged(writer: Writer, describe_key: str, class_id: int) -> None:
    """Their files go with the next sweep."""
    writer.execute(
        batches.delete().filter_by(describe_key=describe_key, class_id=class_id, damaged=True)
    )


def refused_among(writer: Writer, scopes: Iterable[str], hashes: Iterable[str]) -> dict[str, str]:
    """The cause, by hash."""
    query = select(refusals.c.hash, refusals.c.cause).where(
        refusals.c.scope.in_(scopes), among(refusals.c.hash, hashes)
    )
    return writer.pairs(query)


def refuse(writer: Writer, scope: str, causes: Mapping[str, str]) -> None:
    writer.put(refusals, [{"scope": scope, "hash": k, "cause": c} for k, c in causes.items()])


def pardon(writer: Writer, scopes: Iterable[str], hashes: Iterable[str]) -> None:
    writer.execute(
        refusals.delete().where(refusals.c.scope.in_(scopes), among(refusals.c.hash, hashes))
    )
