"""The images that a query matched, as a lazy sequence."""

import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby, islice
from typing import Any, Self, Unpack, overload

import numpy as np
from sqlalchemy import JSON, ColumnElement, LargeBinary, Row, bindparam, case, cast, func, select

from cosegd.errors import UsageError
from cosegd.results import columns, paging
from cosegd.results.filters import Filters, checked, conditions
from cosegd.results.paging import Page, Query, bound, check_still_there, paged, pages
from cosegd.results.result import Result
from cosegd.results.view import Snapshot, View, meant
from cosegd.store.index import Index
from cosegd.store.schema import corrections, members, outcomes
from cosegd.text import counted, printable

_BOOKMARK = 256  # the most rows that an index skips

# The path comes first, since pages follow on from it. The rest is in the order of Result's fields.
_RECORD = columns.of_images(
    *members.c["path", "locator", "group_number"],
    *outcomes.c["hash", "width", "height", "orientation"],
    columns.CONFIDENCE,
    columns.PRESENT,
    columns.CHECKED,
    columns.REJECTED,
    outcomes.c.id,
    case((columns.CORRECTED, corrections.c.id)),
    *map(columns.of_guess, ("area", *columns.SIDES)),
)
PATHS = columns.of_images(members.c.path)
_PICKED = (
    members.c.snapshot_id == bindparam("snapshot"),
    members.c.path.in_(
        select(
            cast(
                func.json_each(bindparam("paths", type_=JSON)).table_valued("value").c.value,
                LargeBinary,
            )
        )
    ),
)
# Images in any order: each one's place among the view's snapshots, and its path.
_PICK = np.dtype([("snapshot", np.int32), ("path", object)])


class Selection(Sequence[Result]):
    """Images by class and then by path, unless they were sorted or picked.

    It holds no connection, so it can be pickled and forked.
    """

    def __init__(self, store: Index, view: View, filters: dict[str, Any]) -> None:
        self.store = store
        self.view = view
        self._chain: tuple[dict[str, Any], ...] = (filters,)
        self._window: range | None = None  # set by slicing
        self._picks: np.ndarray | None = None  # set by sorting and picking, in place of all else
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
            if self._picks is not None:
                return self._picking(self._picks[position])
            window = self._positions[position]
            part = copy(self)
            part._window = window
            return part
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"no image {position} in a selection of {len(self):,}")
        if self._picks is not None:
            return next(iter(self._picking(self._picks[[position]])))
        return self._result(*self._row(self._records, self._positions[position]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_records"}

    def __repr__(self) -> str:
        return f"<Selection of {counted(len(self), 'image')}: {self.view}>"

    @property
    def filters(self) -> dict[str, Any]:
        """What was asked, for people to read. Of a filter that was given twice, the later."""
        picked = {} if self._picks is None else {"picked": len(self._picks)}
        return {name: value for each in (*self._chain, picked) for name, value in each.items()}

    @property
    def is_whole_classes(self) -> bool:
        """Whether no image of its classes is left out, rejected ones apart."""
        return self._is_plain and not any(map(conditions, self._chain))

    def filter(self, label: str | Iterable[str] | None = None, **filters: Unpack[Filters]) -> Self:
        """Keep those of these images that also pass more filters.

        Parameters
        ----------
        label : str or list of str, optional
            The classes to keep.
        **filters
            See `Filters`. The run and the kind cannot be changed.

        Returns
        -------
        Selection
            In the same order.
        """
        given, view = checked(filters, label), self.view
        if given.get("run", view.run) != view.run or given.get("kind", view.kind) != view.kind:
            raise UsageError("a selection's run and kind are fixed: ask the results for others")
        if "label" in given:
            labels = set(given["label"])
            if not labels <= {snapshot.label for snapshot in view.snapshots}:
                labels = meant(self.store, labels)
            view = replace(view, snapshots=tuple(s for s in view.snapshots if s.label in labels))
        narrower = type(self)(self.store, view, {})
        narrower._chain = (*self._chain, given)
        if self._is_plain:
            return narrower
        passing = set(narrower._names())
        return narrower._named(name for name in self._names() if name in passing)

    def in_class_order(self) -> Self:
        """The same images, by class and then by path."""
        if self._picks is None and (self._window is None or self._window.step > 0):
            return self
        names = sorted(
            set(self._names()), key=lambda n: (n[0], n[1].encode(errors="surrogatepass"))
        )
        return self._named(names)

    def rows(self, query: Query) -> Iterator[tuple[Snapshot, Page]]:
        # Pages of a query from `columns.of_images`, whose first column is the path.
        if self._picks is not None:
            yield from self._picked_rows(query.where(*_PICKED), self._picks)
            return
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
                snapshot, page = self._page(query, position, min(wanted, paging.PAGE))
                yield snapshot, page
                position += len(page)

    @property
    def _is_plain(self) -> bool:
        return self._window is None and self._picks is None

    def _names(self) -> Iterator[tuple[str, str]]:
        return ((snapshot.label, row[0]) for snapshot, page in self.rows(PATHS) for row in page)

    def _named(self, names: Iterable[tuple[str, str]]) -> Self:
        """These labels and paths, which the caller knows to be among the view's."""
        places = {snapshot.label: place for place, snapshot in enumerate(self.view.snapshots)}
        return self._picking(np.fromiter(((places[label], path) for label, path in names), _PICK))

    def _checked_names(self, names: Sequence[tuple[str, str]]) -> Self:
        for label, path in sorted(set(names).difference(self._names())):
            raise UsageError(f"{printable(label)}/{printable(path)} is not among these images")
        return self._named(names)

    def _picking(self, picks: np.ndarray) -> Self:
        part = copy(self)
        part._window, part._picks = None, picks
        return part

    def _picked_rows(self, query: Query, picks: np.ndarray) -> Iterator[tuple[Snapshot, Page]]:
        for start in range(0, len(picks), paging.PAGE):
            some = picks[start : start + paging.PAGE].tolist()
            paths, found = defaultdict(list), {}
            for place, path in some:
                paths[place].append(path)
            with self.store.reading() as connection:
                for place, wanted in paths.items():
                    snapshot = self.view.snapshots[place]
                    rows = connection.execute(query, {**bound(snapshot), "paths": wanted}).all()
                    if not rows:
                        check_still_there(connection, snapshot)
                    found[place] = {row[0]: row for row in rows}
            for place, run in groupby(some, operator.itemgetter(0)):
                yield self.view.snapshots[place], [found[place][path] for _, path in run]

    def _conditions(self) -> list[ColumnElement[bool]]:
        found = [condition for filters in self._chain for condition in conditions(filters)]
        asked = any(each.get("rejected") or each.get("include_rejected") for each in self._chain)
        return found if asked else [*found, ~columns.REJECTED]

    def _filtered(self, query: Query) -> Query:
        return paged(query.where(*self._conditions()))

    @cached_property
    def _records(self) -> Query:
        return self._filtered(_RECORD)

    @property
    def _positions(self) -> range:
        if self._picks is not None:
            return range(len(self._picks))
        return range(self._starts[-1]) if self._window is None else self._window

    @cached_property
    def _starts(self) -> list[int]:
        """Each class's first position, and then the total."""
        query = columns.of_images(func.count()).where(
            members.c.snapshot_id == bindparam("snapshot"), *self._conditions()
        )
        filtered, counts = any(map(conditions, self._chain)), []
        for snapshot in self.view.snapshots:
            if filtered or snapshot.revision:
                with self.store.reading() as connection:
                    counts.append(connection.execute(query, bound(snapshot)).scalar_one())
            else:
                counts.append(snapshot.images)
        return [0, *accumulate(counts)]

    def _page(self, query: Query, position: int, rows: int) -> tuple[Snapshot, Page]:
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

    def _row(self, query: Query, position: int) -> tuple[Snapshot, Row[*tuple[Any, ...]]]:
        snapshot, page = self._page(query, position, 1)
        return snapshot, page[0]

    def _result(self, snapshot: Snapshot, row: Row[*tuple[Any, ...]]) -> Result:
        *fields, x0, y0, x1, y1 = row
        fields.append(None if x0 is None else (x0, y0, x1, y1))
        return Result(self.store, type(self), snapshot, *fields)
