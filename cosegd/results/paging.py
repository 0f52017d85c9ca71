"""Reading a snapshot's rows a page at a time, so that a slow reader never blocks the writer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, bindparam, select

from cosegd.errors import CosegdError
from cosegd.results.view import Snapshot, View
from cosegd.store import schema
from cosegd.store.index import Index
from cosegd.text import printable

Query = Select[*tuple[Any, ...]]
Page = Sequence[Row[*tuple[Any, ...]]]

PAGE = 5000  # rows in one transaction: some milliseconds, which is all that a writer must wait
_EXISTS = select(schema.snapshots.c.id).where(schema.snapshots.c.id == bindparam("snapshot"))


class Refusal(NamedTuple):
    label: str
    path: str
    cause: str


def bound(snapshot: Snapshot) -> dict[str, int]:
    return {"snapshot": snapshot.id, "class_id": snapshot.class_id, "revision": snapshot.revision}


def check_still_there(connection: Connection, snapshot: Snapshot) -> None:
    if not connection.execute(_EXISTS, bound(snapshot)).first():
        raise CosegdError(
            f"the class '{printable(snapshot.label)}' has been forgotten, or these results pruned"
        )


def paged(query: Query) -> Query:
    """For `pages`. The query's first column is the path, of `members` or of `refused`."""
    path = query.selected_columns[0]
    within = path.table.c.snapshot_id == bindparam("snapshot"), path >= bindparam("start")
    return query.where(*within).order_by(path).limit(bindparam("rows")).offset(bindparam("skip"))


def pages(
    index: Index,
    query: Query,
    snapshot: Snapshot,
    start: str = "",
    skip: int = 0,
    rows: int | None = None,
) -> Iterator[Page]:
    """No transaction stays open while the caller works."""
    rows = rows or PAGE
    while True:
        values = {**bound(snapshot), "start": start, "skip": skip, "rows": rows}
        with index.reading() as connection:
            if not (page := connection.execute(query, values).all()):
                check_still_there(connection, snapshot)
        yield page
        if len(page) < rows:
            return
        start, skip = page[-1][0], 1


def refusals(index: Index, view: View) -> Iterator[Refusal]:
    query = paged(select(schema.refused.c.path, schema.refused.c.cause))
    for snapshot in view.snapshots:
        if snapshot.refused:
            for page in pages(index, query, snapshot):
                yield from (Refusal(snapshot.label, *row) for row in page)
