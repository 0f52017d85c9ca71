"""Which of a store's snapshots a query sees: one for each class, under one set of settings."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from cosegd.errors import UsageError
from cosegd.store.index import Index
from cosegd.store.schema import classes, latest, run_classes, runs, settings, snapshots
from cosegd.text import printable

KINDS = ("masks", "regions")


@dataclass(frozen=True)
class Settings:
    id: int
    key: str
    describe_key: str
    kind: str
    recipe: str
    parameters: dict[str, Any]


class Snapshot(NamedTuple):
    id: int
    label: str
    words: str | None
    images: int
    refused: int
    limited: bool
    run: int  # the run that made it


@dataclass(frozen=True)
class View:
    """`settings` is None while the store has no results."""

    settings: Settings | None
    run: int | None
    snapshots: tuple[Snapshot, ...]  # sorted by label

    @property
    def kind(self) -> str:
        return self.settings.kind if self.settings else "masks"

    def __str__(self) -> str:
        if self.settings is None:
            return "no results"
        which = "latest results" if self.run is None else f"run {self.run}"
        return f"{which}, recipe {self.settings.recipe}, settings {self.settings.key[:8]}"


# Built once: building a statement costs more than a look-up of one image.
_OF_RUN = select(settings).join(runs).where(runs.c.id == bindparam("run"))
_WITH_RESULTS = select(settings).where(
    select(latest).where(latest.c.settings_id == settings.c.id).exists()
)
_COVERED = (
    select(func.sum(snapshots.c.images))
    .select_from(latest.join(snapshots))
    .where(latest.c.settings_id == settings.c.id)
    .scalar_subquery()
)
_LAST_RUN = select(func.max(runs.c.id)).where(runs.c.settings_id == settings.c.id).scalar_subquery()
_RANKED = select(settings.c.id).order_by(_COVERED.desc(), _LAST_RUN.desc())
_COLUMNS = select(
    snapshots.c.id,
    classes.c.label,
    classes.c.words,
    snapshots.c.images,
    snapshots.c.refused,
    snapshots.c.limited,
    snapshots.c.run_id,
)
_LATEST, _IN_RUN = (
    _COLUMNS.select_from(
        table.join(classes, classes.c.id == table.c.class_id).join(
            snapshots, snapshots.c.id == table.c.snapshot_id
        )
    ).where(table.c[owner] == bindparam("owner"))
    for table, owner in ((latest, "settings_id"), (run_classes, "run_id"))
)
_NAMED = classes.c.label.in_(bindparam("labels", expanding=True))
_LATEST_NAMED, _IN_RUN_NAMED = _LATEST.where(_NAMED), _IN_RUN.where(_NAMED)
_LABELS_A_QUERY = 500  # SQLite limits the number of bound values


def resolve(
    index: Index,
    run: int | None = None,
    kind: str | None = None,
    labels: Collection[str] | None = None,
) -> View:
    """The snapshots of `run`, or else the latest. With `labels`, only those classes are read."""
    with index.reading() as connection:
        chosen = choose_settings(connection, run, kind)
        owner = {"owner": run if run is not None else chosen.id if chosen else None}
        every, named = (_LATEST, _LATEST_NAMED) if run is None else (_IN_RUN, _IN_RUN_NAMED)
        if labels is None:
            rows = list(connection.execute(every, owner))
        else:
            rows, remaining = [], iter(set(labels))
            while some := list(islice(remaining, _LABELS_A_QUERY)):
                rows += connection.execute(named, {**owner, "labels": some})
    found = sorted((Snapshot(*row) for row in rows), key=lambda snapshot: snapshot.label)
    view = View(chosen, run, tuple(found))
    if missing := set(labels or ()) - {snapshot.label for snapshot in found}:
        raise UsageError(_why_missing(index, view, min(missing)))
    return view


def choose_settings(connection: Connection, run: int | None, kind: str | None) -> Settings | None:
    """A run's own, or else those that cover the most images, and on a tie were run last."""
    if kind not in (None, *KINDS):
        raise UsageError(f"unknown kind {kind!r}: choose from {', '.join(KINDS)}")
    if run is not None:
        row = connection.execute(_OF_RUN, {"run": run}).first()
        if row is None:
            raise UsageError(f"the store has no run {run}: `cosegd status` lists its runs")
        if kind not in (None, row.kind):
            raise UsageError(f"run {run} made {row.kind}, not {kind}")
        return Settings(**row._mapping)
    rows = connection.execute(_WITH_RESULTS).all()
    wanted = kind or ("masks" if any(row.kind == "masks" for row in rows) else "regions")
    rivals = {row.id: Settings(**row._mapping) for row in rows if row.kind == wanted}
    if len(rivals) > 1:
        return next(rivals[id] for id in connection.scalars(_RANKED).all() if id in rivals)
    return next(iter(rivals.values()), None)


def _why_missing(index: Index, view: View, label: str) -> str:
    known = dict[str, str | None](index.rows(select(classes.c.label, classes.c.words)))
    if label in known:
        return (
            f"the class '{printable(label)}' has no results here ({view}): "
            "`cosegd status` shows what is pending, and the other runs"
        )
    spellings = {name.casefold(): name for name in known}
    for name, words in known.items():
        for word in (words or "").split(","):
            spellings.setdefault(word.strip().casefold(), name)
    near = dict.fromkeys(
        spellings[s] for s in difflib.get_close_matches(label.casefold(), spellings)
    )
    hint = "did you mean" if near else "the store has"
    names = ", ".join(f"'{printable(name)}'" for name in near or sorted(known)[:5]) or "no class"
    ending = "?" if near else " and more" if len(known) > 5 else ""
    return f"unknown class '{printable(label)}': {hint} {names}{ending}"
