"""Giving space back: sweeping, pruning and forgetting.

They are needed when the disk is full. So they delete files before they write anything, and then
delete rows a few at a time, since SQLite's journal holds all that one transaction changes.
"""

import posixpath
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Select, exists, func, select, text, tuple_

from cosegd.errors import CosegdError, UsageError
from cosegd.markers import INDEX_FILE
from cosegd.store import descriptions, schema
from cosegd.store.folder import BatchFolder
from cosegd.store.index import Index
from cosegd.store.schema import batches, classes, members, outcomes, run_classes, runs, snapshots
from cosegd.store.writer import Writer, among, open_writer
from cosegd.text import counted, printable

_ROWS_AT_ONCE = 1024
_PAGES_AT_ONCE = 64
_INCREMENTAL = 2  # of PRAGMA auto_vacuum


class Freed(NamedTuple):
    batches: int
    size: int  # of those, and what the index shrank by
    results: int = 0  # superseded snapshots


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


def _delete(
    writer: Writer,
    column: Column[Any],
    *conditions: ColumnElement[bool],
    at_once: int = _ROWS_AT_ONCE,
) -> int:
    found = writer.values(select(column).where(*conditions))
    start = 0
    while some := found[start : start + at_once]:
        try:
            writer.execute(column.table.delete().where(among(column, some)))
            start += len(some)
        except CosegdError:  # fewer may fit
            if not (at_once := len(some) // 4):
                raise
    return len(found)


def _delete_files(index: Index, *conditions: ColumnElement[bool]) -> list[int]:
    """Returns their sizes. If their rows outlive a kill, the next sweep marks them as damaged."""
    folder, sizes = BatchFolder.of(index), []
    for name, size in index.rows(select(batches.c.name, batches.c.size).where(*conditions)):
        folder.delete(name)
        sizes += [size] if folder.owns(name) else []
    return sizes


def _drop_batches(writer: Writer, *conditions: ColumnElement[bool]) -> None:
    """For a job, which may be inside a transaction. Rows go first, so a kill leaves only files."""
    names = writer.values(select(batches.c.name).where(*conditions))
    writer.execute(batches.delete().where(*conditions))
    for name in names:
        writer.batches.delete(name)


def _unfinished_classes() -> Select[int]:
    """Those whose last run did not get them done."""
    last = select(run_classes.c.class_id, func.max(run_classes.c.run_id)).group_by("class_id")
    return select(run_classes.c.class_id).where(
        tuple_(run_classes.c.class_id, run_classes.c.run_id).in_(last),
        run_classes.c.stage != "done",
    )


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


def prune(store: str | PathLike[str], *, superseded: bool = False) -> Freed:
    """Free the arrays of every finished class and, if asked, the results that newer ones hide."""
    finished = batches.c.class_id.not_in(_unfinished_classes())
    sizes: list[int] = []
    with open_writer(
        store, make_room=lambda index: sizes.extend(_delete_files(index, finished))
    ) as writer:
        _delete(writer, batches.c.id, finished)
        sweep(writer)
        if not superseded:
            return Freed(len(sizes), sum(sizes))
        file = writer.index.folder / INDEX_FILE
        before = file.stat().st_size
        results = _drop_superseded(writer)
        _drop_unused(writer)
        _shrink(writer, rebuild=True)
        return Freed(len(sizes), sum(sizes) + max(0, before - file.stat().st_size), results)


def _drop_superseded(writer: Writer) -> int:
    hidden = (
        snapshots.c.id.not_in(select(schema.shown.c.snapshot_id)),
        snapshots.c.class_id.not_in(_unfinished_classes()),
    )
    losing = classes.c.id.in_(select(snapshots.c.class_id).where(*hidden))
    writer.execute(classes.update().where(losing).values(history_pruned=True))
    # A run that stopped would look open again, once the later one that finished its class is gone.
    closed = run_classes.c.stage != "done", run_classes.c.class_id.not_in(_unfinished_classes())
    for class_id in set(writer.values(select(run_classes.c.class_id).where(*closed))):
        writer.execute(run_classes.delete().filter_by(class_id=class_id).where(closed[0]))
    dropped = _delete(writer, snapshots.c.id, *hidden, at_once=1)
    _delete(
        writer,
        runs.c.id,
        runs.c.id.not_in(select(run_classes.c.run_id)),
        runs.c.id.not_in(select(snapshots.c.run_id)),
        runs.c.id < select(func.max(runs.c.id)).correlate(None).scalar_subquery(),  # never reused
    )
    return dropped


def _drop_unused(writer: Writer) -> None:
    """What no snapshot needs. An unfinished class's work is in none yet, and must outlive this."""
    files, models, draws = schema.files, schema.models, schema.draws
    pending = select(files.c.hash).where(files.c.class_id.in_(_unfinished_classes()))
    in_snapshot = exists().where(members.c.outcome_id == outcomes.c.id)
    _delete(writer, outcomes.c.id, ~in_snapshot, outcomes.c.hash.not_in(pending))
    stopped = select(run_classes.c.run_id).where(
        run_classes.c.stage != "done", run_classes.c.class_id.in_(_unfinished_classes())
    )
    used = select(snapshots.c.model_id).where(snapshots.c.model_id.is_not(None))
    _delete(writer, models.c.id, models.c.id.not_in(used), models.c.used.not_in(stopped))
    drawn = select(runs.c.draw_id).where(runs.c.draw_id.is_not(None))
    _delete(writer, draws.c.id, draws.c.id.not_in(drawn))
    matches, settings = schema.matches, schema.settings
    searched = func.json_extract(settings.c.parameters, "$.solve.among")
    in_use = select(searched).join_from(runs, settings).where(searched.is_not(None))
    writer.execute(matches.delete().where(matches.c.models_key.not_in(in_use)))
    kept = schema.reference_images
    hashes = {key for each in writer.values(select(draws.c.hashes)) for key in each}
    _delete(writer, kept.c.hash, ~among(kept.c.hash, hashes))
    _delete(writer, kept.c.hash, kept.c.hash.not_in(select(files.c.hash)))


def _shrink(writer: Writer, *, rebuild: bool) -> None:
    """An index that began in format 1 must be rebuilt once, which takes room for a copy of it."""
    if writer.values(text("PRAGMA auto_vacuum")) == [_INCREMENTAL]:
        while writer.values(text("PRAGMA freelist_count")) != [0]:
            writer.maintain(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
    elif rebuild:
        writer.maintain("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")


def _heirs(index: Index, class_ids: Collection[int]) -> dict[int, int]:
    """By batch, another class to own it: a photo that is in that one too keeps its description."""
    files, described = schema.files, schema.descriptions
    query = (
        select(described.c.batch_id, func.min(files.c.class_id))
        .select_from(files)
        .join(described, described.c.hash == files.c.hash)
        .join(batches)
        .where(among(batches.c.class_id, class_ids), ~among(files.c.class_id, class_ids))
        .group_by(described.c.batch_id)
    )
    return dict[int, int](index.rows(query))


def _refuse_corrected(found: Sequence[Any]) -> None:
    for label, count in found:
        raise UsageError(
            f"{printable(label)} has {counted(count, 'correction')}, which cannot be computed "
            "again. To forget it all the same, first drop them with `cosegd correct STORE --clear "
            "--classes ...`"
        )


def forget(store: str | PathLike[str], class_ids: Collection[int]) -> None:
    """Drop classes with all their results, in every run and under all settings."""
    corrections = schema.corrections
    corrected = (
        select(classes.c.label, func.count())
        .join_from(corrections, classes)
        .where(among(classes.c.id, class_ids), corrections.c.until.is_(None))
        .group_by(classes.c.id)
    )
    heirs: dict[int, int] = {}

    def make_room(index: Index) -> None:
        _refuse_corrected(index.rows(corrected))
        heirs.update(_heirs(index, class_ids))
        _delete_files(index, among(batches.c.class_id, class_ids), ~among(batches.c.id, heirs))

    with open_writer(store, make_room=make_room) as writer:
        for batch_id, heir in heirs.items():
            writer.execute(batches.update().filter_by(id=batch_id).values(class_id=heir))
        for class_id in class_ids:
            _delete(writer, batches.c.id, batches.c.class_id == class_id)
            hidden = snapshots.c.id.not_in(select(schema.shown.c.snapshot_id))
            _delete(writer, snapshots.c.id, snapshots.c.class_id == class_id, hidden, at_once=1)
            with writer.transaction():
                _refuse_corrected(writer.rows(corrected))  # they need no lock, so look again
                writer.execute(classes.delete().filter_by(id=class_id))
        _drop_unused(writer)
        _shrink(writer, rebuild=False)
        sweep(writer)
