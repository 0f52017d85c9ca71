"""Which files each source gave a class, and their hashes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, exists, select

from cosegd.store.schema import files, sources
from cosegd.store.writer import Writer


class KnownFile(NamedTuple):
    stamp: str
    hash: str


def sources_of(writer: Writer, class_id: int, flat: bool) -> dict[str, int]:
    """The ids, by location, of the sources that have given this class images."""
    gave = exists().where(files.c.class_id == class_id, files.c.source_id == sources.c.id)
    query = select(sources.c.location, sources.c.id).where(sources.c.flat == flat, gave)
    return writer.pairs(query)


def known_files(writer: Writer, class_id: int) -> dict[int, dict[str, KnownFile]]:
    """By source id, then by path."""
    columns = files.c.source_id, files.c.path, files.c.stamp, files.c.hash
    known: dict[int, dict[str, KnownFile]] = defaultdict(dict)
    for source_id, path, stamp, key in writer.rows(select(*columns).filter_by(class_id=class_id)):
        known[source_id][path] = KnownFile(stamp, key)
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
