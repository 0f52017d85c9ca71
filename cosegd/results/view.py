"""Which of a store's snapshots a query sees: one for each class."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, get_args

from sqlalchemy import Connection, Select, bindparam, exists, func, select

from cosegd.errors import UsageError
from cosegd.store import schema
from cosegd.store.index import Index
from cosegd.store.schema import classes, corrections, run_classes, runs, shown, snapshots
from cosegd.store.settings import BY_ID, Settings
from cosegd.text import listed, printable

Kind = Literal["masks", "regions"]
KINDS: tuple[str, ...] = get_args(Kind)


@dataclass(frozen=True)
class Snapshot:
    id: int
    label: str
    words: str | None
    images: int
    refused: int
    limited: bool
    run: int  # the run that made it
    class_id: int
    model_id: int | None
    settings: Settings = field(compare=False)
    # The corrections are those of this revision. 0 if the class has none.
    revision: int = field(compare=False)


@dataclass(frozen=True)
class View:
    kind: str
    run: int | None
    snapshots: tuple[Snapshot, ...]  # sorted by label

    @property
    def settings(self) -> Settings | None:
        """Those of the class that was done last. Others may differ: see `by_settings`."""
        return max(self.snapshots, key=lambda each: each.id).settings if self.snapshots else None

    @property
    def by_settings(self) -> list[tuple[Settings, list[str]]]:
        """Each set of settings with its classes, the commonest first."""
        found = defaultdict(list)
        for snapshot in self.snapshots:
            found[snapshot.settings.key].append(snapshot)
        parts = sorted(found.values(), key=len, reverse=True)
        return [(part[0].settings, [each.label for each in part]) for part in parts]

    @property
    def differences(self) -> str | None:
        """How the classes' settings differ, in words."""
        if len(parts := self.by_settings) < 2:
            return None
        # Equal words mean another version of cosegd, or other weights.
        alike = len({str(settings) for settings, _ in parts}) < len(parts)
        return "; ".join(
            f"{settings}{f', settings {settings.key[:8]}' if alike else ''} for {listed(labels)}"
            for settings, labels in parts
        )

    def __str__(self) -> str:
        if self.settings is None:
            return "no results"
        which = "latest results" if self.run is None else f"run {self.run}"
        if differences := self.differences:
            return f"{which}, with settings that differ: {differences}"
        return f"{which}, {self.settings}"


# Built once: building a statement costs more than a look-up of one image.
_KIND_OF_RUN = select(schema.settings.c.kind).join(runs).where(runs.c.id == bindparam("run"))
_HAS_KIND = select(shown.c.class_id).where(shown.c.kind == bindparam("kind")).limit(1)
_REVISION = select(func.max(schema.revisions.c.id))
_COLUMNS = select(
    snapshots.c.id,
    *classes.c["label", "words"],
    *snapshots.c["images", "refused", "limited", "run_id", "class_id", "model_id", "settings_id"],
    exists().where(corrections.c.class_id == classes.c.id),
)
_NAMED = classes.c.label.in_(bindparam("labels", expanding=True))
_SHOWN, _IN_RUN = (
    (query, query.where(_NAMED))
    for table, owner in ((shown, "kind"), (run_classes, "run_id"))
    for query in [
        _COLUMNS.select_from(
            table.join(classes, classes.c.id == table.c.class_id).join(
                snapshots, snapshots.c.id == table.c.snapshot_id
            )
        ).where(table.c[owner] == bindparam("owner"))
    ]
)
_LABELS_A_QUERY = 500  # SQLite limits the number of bound values


def choose_kind(connection: Connection, run: int | None, kind: str | None) -> str:
    """A run's own, or else masks unless the store has only regions."""
    if kind not in (None, *KINDS):
        raise UsageError(f"unknown kind {kind!r}: choose from {', '.join(KINDS)}")
    if run is None:
        having = (each for each in KINDS if connection.scalar(_HAS_KIND, {"kind": each}))
        return kind or next(having, "masks")
    if (made := connection.scalar(_KIND_OF_RUN, {"run": run})) is None:
        raise UsageError(f"the store has no run {run}: `cosegd status` lists its runs")
    if kind not in (None, made):
        raise UsageError(f"run {run} made {made}, not {kind}")
    return str(made)


def _rows(
    connection: Connection,
    queries: tuple[Select[*tuple[Any, ...]], ...],
    owner: object,
    labels: Collection[str] | None,
) -> Iterable[Any]:
    every, named = queries
    if labels is None:
        yield from connection.execute(every, {"owner": owner})
    remaining = iter(set(labels or ()))
    while some := list(islice(remaining, _LABELS_A_QUERY)):
        yield from connection.execute(named, {"owner": owner, "labels": some})


def _view(index: Index, run: int | None, kind: str | None, labels: Collection[str] | None) -> View:
    found = []
    with index.reading() as connection:
        kind = choose_kind(connection, run, kind)
        revision = (kind == "masks" and connection.scalar(_REVISION)) or 0
        settings = {id: Settings(*rest) for id, *rest in connection.execute(BY_ID)}
        queries, owner = (_SHOWN, kind) if run is None else (_IN_RUN, run)
        for *fields, settings_id, corrected in _rows(connection, queries, owner, labels):
            fields += [settings[settings_id], revision if corrected else 0]
            found.append(Snapshot(*fields))
    return View(kind, run, tuple(sorted(found, key=lambda snapshot: snapshot.label)))


def resolve(
    index: Index,
    run: int | None = None,
    kind: str | None = None,
    labels: Collection[str] | None = None,
) -> View:
    """The snapshots of `run`, or else the newest. With `labels`, only those classes are read."""
    view = _view(index, run, kind, labels)
    if labels and len(view.snapshots) < len(set(labels)):
        labels = meant(index, labels)
        view = _view(index, run, kind, labels)
        for label in sorted(labels - {snapshot.label for snapshot in view.snapshots}):
            raise UsageError(
                f"the class '{printable(label)}' has no results here "
                f"({_view(index, run, kind, None)}): "
                "`cosegd status` shows what is pending, and the other runs"
            )
    return view


def meant(index: Index, names: Iterable[str]) -> set[str]:
    """The store's labels that these names stand for. A synset may be named by one of its words."""
    from cosegd.sources.selection import matching_classes

    known = dict[str, str | None](index.rows(select(classes.c.label, classes.c.words)))
    words = {label: text for label, text in known.items() if text}
    labels = set()
    for name, matches in matching_classes(names, set(known), words).items():
        if len(matches) > 1:
            raise UsageError(f"'{printable(name)}' is ambiguous: name one of {listed(matches)}")
        if not matches:
            raise UsageError(_unknown(name, known))
        labels |= matches
    return labels


def _unknown(label: str, known: dict[str, str | None]) -> str:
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
