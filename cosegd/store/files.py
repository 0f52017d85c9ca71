"""Which files each source gave a class, and their hashes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import and_, bindparam, exists, select

from cosegd.store.schema import files, members, shown, sources
from cosegd.store.writer import Writer


class KnownFile(NamedTuple):
    stamp: str
    hash: str
    size: int | None


class ShownFile(NamedTuple):
    size: int
    hash: str
    locator: str  # empty if it was refused


def shown_files(writer: Writer, class_id: int) -> list[ShownFile]:
    """The files of a finished class. A hash stands in for a size that is unknown."""
    snapshot = select(shown.c.snapshot_id).filter_by(kind="masks", class_id=class_id)
    member = and_(
        members.c.snapshot_id == snapshot.scalar_subquery(), members.c.path == files.c.path
    )
    query = select(files.c.size, files.c.hash, members.c.locator).outerjoin_from(
        files, members, member
    )
    query = query.join(sources, sources.c.id == files.c.source_id).where(
        files.c.class_id == class_id, ~sources.c.flat
    )
    return [
        ShownFile(int(key[:8], 16) if size is None else size, key, locator or "")
        for size, key, locator in writer.rows(query)
    ]


def sources_of(writer: Writer, class_id: int, flat: bool) -> dict[str, tuple[int, dict[str, Any]]]:
    """By location, the ids and options of the sources that have given this class images."""
    gave = exists().where(files.c.class_id == class_id, files.c.source_id == sources.c.id)
    query = select(*sources.c["location", "id", "options"]).where(sources.c.flat == flat, gave)
    return {location: (id, options or {}) for location, id, options in writer.rows(query)}


def known_files(writer: Writer, class_id: int) -> dict[int, dict[str, KnownFile]]:
    """By source id, then by path."""
    columns = files.c.source_id, files.c.path, files.c.stamp, files.c.hash, files.c.size
    known: dict[int, dict[str, KnownFile]] = defaultdict(dict)
    for source_id, path, *facts in writer.rows(select(*columns).filter_by(class_id=class_id)):
        known[source_id][path] = KnownFile(*facts)
    return known


def remember(writer: Writer, class_id: int, hashed: Iterable[tuple[int, str, KnownFile]]) -> None:
    rows = [
        {"class_id": class_id, "source_id": source_id, "path": path, **file._asdict()}
        for source_id, path, file in hashed
    ]
    writer.put(files, rows)


def drop(writer: Writer, class_id: int, gone: Iterable[tuple[int, str]]) -> None:
    statement = files.delete().filter_by(
        class_id=class_id, source_id=bindparam("source"), path=bindparam("name")
    )
    writer.execute(statement, [{"source": source_id, "name": path} for source_id, path in gone])


def distrust(writer: Writer, class_id: int, hashes: Iterable[str]) -> None:
    """Have files hashed again, though their stamps are as before."""
    statement = files.update().filter_by(class_id=class_id, hash=bindparam("key")).values(stamp="")
    writer.execute(statement, [{"key": key} for key in hashes])
