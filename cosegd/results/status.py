"""How far a store's jobs have come. It reads only the small tables, and imports no numpy."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, func, select

from cosegd.markers import INDEX_FILE
from cosegd.results import columns
from cosegd.results.paging import bound
from cosegd.results.view import Snapshot, View, resolve
from cosegd.store import reserve, schema
from cosegd.store.index import Index
from cosegd.store.lock import is_locked
from cosegd.store.schema import classes, latest, members, run_classes, runs, shown, snapshots
from cosegd.store.settings import BY_ID, Settings

STAGES = ("waiting", "hash", "describe", "fit", "solve", "done")
_COUNTS = ("images", "done", "pending", "refused")
_REFUSALS_SHOWN = 10
_HAS_LIMIT = runs.c.call["limit"].as_integer().is_not(None)
_FAR_SMALLER = 0.5
_REVIEWED = columns.of_images(
    func.count().filter(columns.DOUBTFUL, ~columns.REJECTED).label("absent"),
    func.count().filter(columns.CORRECTED).label("corrected"),
    func.count().filter(columns.REJECTED).label("rejected"),
    func.count().filter(columns.CHECKED).label("checked"),
).where(members.c.snapshot_id == bindparam("snapshot"))
_MARKS = ("absent", "corrected", "rejected", "checked")


class Status(TypedDict):
    """The state of a store, as `cosegd status --json` prints it.

    Attributes
    ----------
    store : str
        Its folder.
    running : bool
        A process holds the writer's lock.
    images, done, pending, refused : int
        The last three add up to the first. A class's images are pending until all are done.
    absent, corrected, rejected, checked : int
        Of those that are done.
    described, solved : int
        Images that have passed each stage, those of unfinished classes too.
    stages : dict
        The number of classes at each stage.
    classes : list of dict
        Each class's `label`, `stage` and counts.
    settings, other_settings : dict and list of dict
        The last run's settings, and all others, with the counts of each. `default` is true of
        those whose results queries see.
    differences : str or None
        How the settings of the classes that queries see differ, in words.
    weak_reference : list of str
        Classes that were fitted with no reference, or a far smaller one than `--refit` would give.
    refusals : list of dict
        The first 10 refused images.
    runs : list of dict
        Each run's `id`, `state`, `message`, `device`, `seconds`, and `rate` in images a second.
    disk : dict
        Bytes of the `index`, the `arrays`, the `reserve`, and their `total`.
    """

    store: str
    running: bool
    images: int
    done: int
    pending: int
    refused: int
    absent: int
    corrected: int
    rejected: int
    checked: int
    described: int
    solved: int
    stages: dict[str, int]
    classes: list[dict[str, Any]]
    settings: dict[str, Any] | None
    other_settings: list[dict[str, Any]]
    differences: str | None
    weak_reference: list[str]
    refusals: list[dict[str, str]]
    runs: list[dict[str, Any]]
    disk: dict[str, int]


def status(index: Index, *, every_refusal: bool = False) -> Status:
    """The counts are of what queries see, and of the work that is left towards it."""
    running = is_locked(index.folder)
    every_run = index.rows(select(runs).order_by(runs.c.id))
    settings = {id: Settings(*rest) for id, *rest in index.rows(BY_ID)}
    view = resolve(index)
    if every_run and (kind := settings[every_run[-1].settings_id].kind) != view.kind:
        view = resolve(index, kind=kind) if pending(index, kind) else view
    with index.reading() as connection:
        rows = _of_kind(connection, view.kind)
    marks = dict(_marks(index, view))
    for row in rows:
        row |= (
            marks[row["label"]]
            if row["done"] and row["label"] in marks
            else dict.fromkeys(_MARKS, 0)
        )
    overview = _overview(index, view, settings, every_run)
    own = [row.settings_id for row in every_run if settings[row.settings_id].kind == view.kind]
    found: dict[str, Any] = {
        "store": str(index.folder),
        "running": running,
        **_totals(rows, (*_COUNTS, *_MARKS, "described", "solved")),
        "stages": dict.fromkeys(STAGES, 0) | Counter(row["stage"] for row in rows),
        "settings": overview.pop(own[-1]) if own else None,
        "other_settings": list(overview.values()),
        "differences": view.differences,
        "weak_reference": _weak_reference(index, view),
        "classes": rows,
        "refusals": _refusals(index, view.kind, None if every_refusal else _REFUSALS_SHOWN),
        # Only the last run can hold the lock. Any other that says "running" was killed.
        "runs": [_run(row, running and row is every_run[-1]) for row in every_run],
        "disk": _disk(index),
    }
    return Status(**found)  # type: ignore[typeddict-item]


def pending(index: Index, kind: str) -> int:
    """The images that jobs have still to do."""
    with index.reading() as connection:
        return sum(row["pending"] for row in _of_kind(connection, kind))


def _totals(rows: list[dict[str, Any]], names: Sequence[str]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in names}


def _disk(index: Index) -> dict[str, int]:
    held_back = index.folder / reserve.FILE
    sizes = {
        "index": (index.folder / INDEX_FILE).stat().st_size,
        "arrays": index.rows(select(func.sum(schema.batches.c.size)))[0][0] or 0,
        "reserve": held_back.stat().st_size if held_back.exists() else 0,
    }
    return {**sizes, "total": sum(sizes.values())}


def _marks(index: Index, view: View) -> Iterator[tuple[str, dict[str, int]]]:
    query = select(snapshots.c.id, snapshots.c.absent).join(shown).where(shown.c.kind == view.kind)
    absent = dict[int, int](index.rows(query))
    for snapshot in view.snapshots:
        counts = dict.fromkeys(_MARKS, 0) | {"absent": absent.get(snapshot.id, 0)}
        if snapshot.revision:
            with index.reading() as connection:
                counts = connection.execute(_REVIEWED, bound(snapshot)).one()._asdict()
        yield snapshot.label, counts


def _overview(
    index: Index,
    view: View,
    settings: dict[int, Settings],
    every_run: Sequence[Row[*tuple[Any, ...]]],
) -> dict[int, dict[str, Any]]:
    seen, found = {each.key for each, _ in view.by_settings}, {}
    for id, each in settings.items():
        with index.reading() as connection:
            rows = _classes(
                connection, latest, latest.c.settings_id == id, runs.c.settings_id == id
            )
        if rows or any(row.settings_id == id for row in every_run):
            found[id] = {
                "key": each.key,
                "recipe": each.recipe,
                "kind": each.kind,
                "words": str(each),
                "default": each.key in seen,
                "runs": [row.id for row in every_run if row.settings_id == id],
                **_totals(rows, _COUNTS),
            }
    return found


def _weak_reference(index: Index, view: View) -> list[str]:
    models = schema.models
    query = select(*models.c["id", "reference_wanted", "other_images"]).where(
        models.c.id.in_(select(snapshots.c.model_id).join(shown))
    )
    fitted = {id: rest for id, *rest in index.rows(query)}
    total = sum(snapshot.images for snapshot in view.snapshots)

    def is_weak(snapshot: Snapshot) -> bool:
        wanted, others = fitted.get(snapshot.model_id, (0, 0))
        return bool(others < _FAR_SMALLER * min(wanted, total - snapshot.images))

    return [snapshot.label for snapshot in view.snapshots if is_weak(snapshot)]


def _run(row: Row[*tuple[Any, ...]], live: bool) -> dict[str, Any]:
    state = "killed" if row.state == "running" and not live else row.state
    seconds = max(0.0, (time.time() if state == "running" else row.updated) - row.started)
    return {
        "id": row.id,
        "state": state,
        "message": row.message,
        "started": row.started,
        "seconds": round(seconds, 1),
        "described": row.described,
        "solved": row.solved,
        "rate": round(row.solved / seconds, 2) if seconds else 0.0,
        "describe_rate": round(row.described / seconds, 2) if seconds else 0.0,
        "call": row.call,
        "device": row.device,
    }


def _of_kind(connection: Connection, kind: str) -> list[dict[str, Any]]:
    its_settings = select(schema.settings.c.id).filter_by(kind=kind)
    return _classes(connection, shown, shown.c.kind == kind, runs.c.settings_id.in_(its_settings))


def _classes(
    connection: Connection,
    results: Table,
    which_results: ColumnElement[bool],
    which_runs: ColumnElement[bool],
) -> list[dict[str, Any]]:
    """Each class's progress over some runs. `results` points to their snapshots."""
    query = select(*snapshots.c["class_id", "images", "refused"]).join_from(results, snapshots)
    finished = {row.class_id: row for row in connection.execute(query.where(which_results))}
    # An attempt stays open until a later one finishes. A --limit run does not close a full one.
    open_attempts: dict[int, list[Row[*tuple[Any, ...]]]] = defaultdict(list)
    for row in connection.execute(
        select(run_classes, snapshots.c.limited, _HAS_LIMIT.label("partial"))
        .join_from(run_classes, runs)
        .outerjoin(snapshots, snapshots.c.id == run_classes.c.snapshot_id)
        .where(which_runs)
        .order_by(runs.c.id)
    ):
        attempts = open_attempts[row.class_id]
        if row.stage != "done":
            attempts.append(row)
        elif row.limited:
            attempts[:] = [each for each in attempts if each.images > row.images]
        else:
            attempts.clear()

    rows = []
    for class_id, label in connection.execute(select(classes.c.id, classes.c.label)):
        snapshot, attempts = finished.get(class_id), open_attempts[class_id]
        covered = snapshot.images + snapshot.refused if snapshot else 0
        listed = max((each.images for each in attempts), default=0)
        # Nor does a --limit run that stopped reopen a class that a fuller one finished.
        if snapshot and (
            not attempts or (listed < covered and all(each.partial for each in attempts))
        ):
            counts = "done", covered, snapshot.images, 0, snapshot.refused, *[snapshot.images] * 2
        elif attempts:
            described = max(each.described for each in attempts)
            counts = attempts[-1].stage, listed, 0, listed, 0, described, attempts[-1].solved
        else:
            continue
        names = ("stage", *_COUNTS, "described", "solved")
        rows.append({"label": label, **dict(zip(names, counts, strict=True))})
    return sorted(rows, key=lambda row: row["label"])


def _refusals(index: Index, kind: str, most: int | None) -> list[dict[str, str]]:
    refused = schema.refused
    query = (
        select(classes.c.label, refused.c.path, refused.c.cause)
        .join_from(shown, classes)
        .join(refused, refused.c.snapshot_id == shown.c.snapshot_id)
        .where(shown.c.kind == kind)
        .limit(most)
    )
    return [dict(row._mapping) for row in index.rows(query)]
