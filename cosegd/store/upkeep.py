"""Sweeping, verifying, pruning and forgetting."""

import difflib
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, exists, func, select, tuple_

from cosegd.errors import CosegdError, DamagedBatch, UsageError
from cosegd.store import descriptions, schema
from cosegd.store.folder import BatchFolder
from cosegd.store.index import Index
from cosegd.store.lock import is_locked
from cosegd.store.maps import decode_map
from cosegd.store.schema import batches, classes, maps, members, outcomes, run_classes
from cosegd.store.writer import Writer, among

_PAGE = 2000


class Freed(NamedTuple):
    batches: int
    size: int


def sweep(writer: Writer) -> None:
    """Delete batch files with no row, and mark the rows whose files are gone or cut short."""
    query = select(batches.c.name, batches.c.size)
    expected = writer.pairs(query)
    found: dict[str, int] = {}
    for prefix in {writer.batches.prefix, *map(posixpath.dirname, expected)}:
        found |= writer.batches.sizes(prefix)
    for name in found.keys() - expected.keys():
        writer.batches.delete(name)
    if damaged := [name for name, size in expected.items() if found.get(name) != size]:
        descriptions.mark_damaged(writer, damaged)


def damaged_batches(
    index: Index, track: Callable[[list[str]], Iterable[str]] = iter
) -> Iterator[DamagedBatch]:
    """Read every batch whole. It takes no lock, so a batch pruned meanwhile is no fault."""
    folder = BatchFolder.of(index)
    for name in track([row.name for row in index.rows(select(batches.c.name))]):
        try:
            folder.check(name)
        except DamagedBatch as damage:
            if index.rows(select(batches.c.id).filter_by(name=name)):
                yield damage


def index_faults(index: Index) -> Iterator[str]:
    """SQLite's own check of its structure, then every map's checksum."""
    if not is_locked(index.folder):  # the check is one long read, which would stall a job
        with index.reading() as connection:
            verdicts = connection.exec_driver_sql("PRAGMA quick_check").scalars().all()
        yield from (f"the index is damaged: {verdict}" for verdict in verdicts if verdict != "ok")
    columns = maps.c.outcome_id, maps.c.name, maps.c.data, outcomes.c.height, outcomes.c.width
    query = select(*columns).join(outcomes).order_by(*columns[:2]).limit(_PAGE)
    after: tuple[int, str] = (0, "")
    while page := index.rows(query.where(tuple_(*columns[:2]) > after)):
        for outcome_id, name, data, height, width in page:
            after = outcome_id, name
            try:
                decode_map(data, height, width)
            except (CosegdError, ValueError):
                owners = select(classes.c.label, members.c.path).select_from(
                    members.join(schema.snapshots).join(classes)
                )
                for label, path in index.rows(owners.where(members.c.outcome_id == outcome_id)):
                    yield f"the {name} of {label}/{path} is damaged: forget the class and run again"


def _drop_batches(writer: Writer, *conditions: ColumnElement[bool]) -> Freed:
    """Rows go first, so a kill in between leaves only files for the next sweep."""
    dropped = writer.rows(select(batches.c.name, batches.c.size).where(*conditions))
    writer.execute(batches.delete().where(*conditions))
    for batch in dropped:
        writer.batches.delete(batch.name)
    sizes = [batch.size for batch in dropped if writer.batches.owns(batch.name)]
    return Freed(len(sizes), sum(sizes))


def _unfinished_classes() -> Select[int]:
    """Those whose last run did not get them done."""
    last = select(run_classes.c.class_id, func.max(run_classes.c.run_id)).group_by("class_id")
    return select(run_classes.c.class_id).where(
        tuple_(run_classes.c.class_id, run_classes.c.run_id).in_(last),
        run_classes.c.stage != "done",
    )


def prune(writer: Writer) -> Freed:
    """Free the arrays of every finished class."""
    sweep(writer)
    return _drop_batches(writer, batches.c.class_id.not_in(_unfinished_classes()))


def prune_class(writer: Writer, class_id: int, describe_key: str, keep: Iterable[str]) -> None:
    """Free one class's arrays, but for batches that hold a hash in `keep`."""
    needed = descriptions.locate(writer, describe_key, keep).values()
    _drop_batches(
        writer,
        batches.c.class_id == class_id,
        batches.c.describe_key == describe_key,
        ~among(batches.c.name, set(needed)),
    )


def prune_run(writer: Writer, run_id: int, describe_key: str) -> None:
    """Free the arrays of the classes that a run has done."""
    done = select(run_classes.c.class_id).filter_by(run_id=run_id, stage="done")
    _drop_batches(writer, batches.c.class_id.in_(done), batches.c.describe_key == describe_key)


def _hand_over_shared_batches(writer: Writer, class_id: int) -> None:
    """A photo that is in another class too keeps its description."""
    files, described = schema.files, schema.descriptions
    heirs = (
        select(described.c.batch_id, func.min(files.c.class_id))
        .select_from(files)
        .join(described, described.c.hash == files.c.hash)
        .join(batches)
        .where(batches.c.class_id == class_id, files.c.class_id != class_id)
        .group_by(described.c.batch_id)
    )
    for batch_id, heir in writer.rows(heirs):
        writer.execute(batches.update().filter_by(id=batch_id).values(class_id=heir))


def forget(writer: Writer, labels: Sequence[str]) -> None:
    """Drop classes with all their results, in every run and under all settings."""
    known = writer.pairs(select(classes.c.label, classes.c.id))
    for label in labels:
        if label not in known:
            near = ", ".join(difflib.get_close_matches(label, known))
            raise UsageError(f"the store has no class {label!r}" + (near and f"; near: {near}"))
    with writer.transaction():
        for label in labels:
            _hand_over_shared_batches(writer, known[label])
            writer.execute(classes.delete().filter_by(id=known[label]))
        # An unfinished class's outcomes are in no snapshot yet, and must outlive this.
        pending = select(schema.files.c.hash).where(
            schema.files.c.class_id.in_(_unfinished_classes())
        )
        shown = exists().where(members.c.outcome_id == outcomes.c.id)
        writer.execute(outcomes.delete().where(~shown, outcomes.c.hash.not_in(pending)))
    sweep(writer)
