"""Finding damage in a store."""

from collections.abc import Callable, Iterable, Iterator

from sqlalchemy import select, tuple_

from cosegd.errors import CosegdError, DamagedBatch
from cosegd.store import schema
from cosegd.store.folder import BatchFolder
from cosegd.store.index import Index
from cosegd.store.lock import is_locked
from cosegd.store.maps import decode_map
from cosegd.store.schema import batches, classes, maps, members, outcomes

_PAGE = 2000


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
