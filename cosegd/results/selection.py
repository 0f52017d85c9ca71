"""The images that a query matched, as a lazy sequence."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, NamedTuple, Self, overload

from sqlalchemy import Row, Select, bindparam, func, select

from cosegd.errors import CosegdError
from cosegd.results.filters import conditions
from cosegd.results.result import Result
from cosegd.results.view import Snapshot, View
from cosegd.store import schema
from cosegd.store.index import Index
from cosegd.store.schema import members, outcomes
from cosegd.text import counted, printable

PAGE = 5000  # rows in one transaction: some milliseconds, which is all that a writer must wait
_BOOKMARK = 256  # the most rows that an index skips

# The path comes first, since pages follow on from it. The rest is in the order of Result's fields.
_RECORD = select(
    members.c.path,
    members.c.locator,
    members.c.group_number,
    *outcomes.c["hash", "width", "height", "orientation", "confidence", "present"],
    *outcomes.c["id", "area", "x0", "y0", "x1", "y1"],
).join_from(members, outcomes)
PATHS = select(members.c.path).join_from(members, outcomes)
_EXISTS = select(schema.snapshots.c.id).where(schema.snapshots.c.id == bindparam("snapshot"))


class Refusal(NamedTuple):
    label: str
    path: str
    cause: str


def paged(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """For `pages`. The query's first column is the path, of `members` or of `refused`."""
    path = query.selected_columns[0]
    within = path.table.c.snapshot_id == bindparam("snapshot"), path >= bindparam("start")
    return query.where(*within).order_by(path).limit(bindparam("rows")).offset(bindparam("skip"))


def pages(
    index: Index,
    query: Select[*tuple[Any, ...]],
    snapshot: Snapshot,
    start: str = "",
    skip: int = 0,
    rows: int | None = None,
) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
    """No transaction stays open while the caller works."""
    rows = rows or PAGE
    while True:
        values = {"snapshot": snapshot.id, "start": start, "skip": skip, "rows": rows}
        with index.reading() as connection:
            page = connection.execute(query, values).all()
            if not page and not connection.execute(_EXISTS, values).first():
                raise CosegdError(f"the class '{printable(snapshot.label)}' has been forgotten")
        yield page
        if len(page) < rows:
            return
        start, skip = page[-1][0], 1


class Selection(Sequence[Result]):
    """Images by class and then by path. What a job adds later never changes a selection.

    It holds no connection, so it can be pickled and forked.
    """

    def __init__(self, store: Index, view: View, filters: dict[str, Any]) -> None:
        self.store = store
        self.view = view
        self.filters = filters
        self._window: range | None = None  # set by slicing
        self._bookmarks: dict[int, list[str]] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def __bool__(self) -> bool:
        return next(iter(self), None) is not None

    def __iter__(self) -> Iterator[Result]:
        for snapshot, rows in self.rows(_RECORD):
            yield from (self._result(snapshot, row) for row in rows)

    @overload
    def __getitem__(self, position: int) -> Result: ...
    @overload
    def __getitem__(self, position: slice) -> Self: ...
    def __getitem__(self, position: int | slice) -> Result | Self:
        if isinstance(position, slice):
            window = self._positions[position]
            part = copy(self)
            part._window = window
            return part
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"no image {position} in a selection of {len(self):,}")
        return self._result(*self._row(self._records, self._positions[position]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_records"}

    def __repr__(self) -> str:
        return f"<Selection of {counted(len(self), 'image')}: {self.view}>"

    @property
    def is_whole_classes(self) -> bool:
        """Whether no image of its classes is left out."""
        return self._window is None and not conditions(self.filters)

    def rows(
        self, query: Select[*tuple[Any, ...]]
    ) -> Iterator[tuple[Snapshot, Sequence[Row[*tuple[Any, ...]]]]]:
        """Pages of a query on `members` and `outcomes`, whose first column is the path."""
        query = self._filtered(query)
        if self._window is None:
            for snapshot in self.view.snapshots:
                yield from ((snapshot, page) for page in pages(self.store, query, snapshot))
        elif self._window.step != 1:
            for position in self._window:
                snapshot, row = self._row(query, position)
                yield snapshot, [row]
        else:
            position = self._window.start
            while (wanted := self._window.stop - position) > 0:
                snapshot, page = self._page(query, position, min(wanted, PAGE))
                yield snapshot, page
                position += len(page)

    def _filtered(self, query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
        return paged(query.where(*conditions(self.filters)))

    @cached_property
    def _records(self) -> Select[*tuple[Any, ...]]:
        return self._filtered(_RECORD)

    @property
    def _positions(self) -> range:
        return range(self._starts[-1]) if self._window is None else self._window

    @cached_property
    def _starts(self) -> list[int]:
        """Each class's first position, and then the total."""
        if not (wanted := conditions(self.filters)):
            return [0, *accumulate(snapshot.images for snapshot in self.view.snapshots)]
        query = select(func.count()).join_from(members, outcomes)
        query = query.where(members.c.snapshot_id == bindparam("snapshot"), *wanted)
        counts = []
        for snapshot in self.view.snapshots:
            with self.store.reading() as connection:
                counts.append(connection.execute(query, {"snapshot": snapshot.id}).scalar_one())
        return [0, *accumulate(counts)]

    def _page(
        self, query: Select[*tuple[Any, ...]], position: int, rows: int
    ) -> tuple[Snapshot, Sequence[Row[*tuple[Any, ...]]]]:
        """Up to `rows` rows from `position` on, within its class."""
        number = bisect_right(self._starts, position) - 1
        snapshot = self.view.snapshots[number]
        mark, skip = divmod(position - self._starts[number], _BOOKMARK)
        if mark and number not in self._bookmarks:
            every = pages(self.store, self._filtered(PATHS), snapshot)
            paths = (row[0] for page in every for row in page)
            self._bookmarks[number] = list(islice(paths, 0, None, _BOOKMARK))
        start = self._bookmarks[number][mark] if mark else ""
        return snapshot, next(pages(self.store, query, snapshot, start, skip, rows))

    def _row(
        self, query: Select[*tuple[Any, ...]], position: int
    ) -> tuple[Snapshot, Row[*tuple[Any, ...]]]:
        snapshot, page = self._page(query, position, 1)
        return snapshot, page[0]

    def _result(self, snapshot: Snapshot, row: Row[*tuple[Any, ...]]) -> Result:
        *fields, x0, y0, x1, y1 = row
        box = None if x0 is None else (x0, y0, x1, y1)
        return Result(self.store, type(self), self.view.settings, snapshot, *fields, box)  # type: ignore[arg-type, call-arg]


def refusals(index: Index, view: View) -> Iterator[Refusal]:
    query = paged(select(schema.refused.c.path, schema.refused.c.cause))
    for snapshot in view.snapshots:
        if snapshot.refused:
            for page in pages(index, query, snapshot):
                yield from (Refusal(snapshot.label, *row) for row in page)
