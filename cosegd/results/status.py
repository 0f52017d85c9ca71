"""How far a store's jobs have come. It reads only the small tables, and imports no numpy."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, func, select

from cosegd.markers import INDEX_FILE
from cosegd.results.view import choose_settings
from cosegd.store import schema
from cosegd.store.index import Index
from cosegd.store.lock import is_locked
from cosegd.store.schema import classes, latest, run_classes, runs, settings, snapshots

STAGES = ("waiting", "hash", "describe", "fit", "solve", "done")
_COUNTS = ("images", "done", "pending", "refused")
_REFUSALS_SHOWN = 10
_HAS_LIMIT = runs.c.call["limit"].as_integer().is_not(None)


def status(index: Index, *, every_refusal: bool = False) -> dict[str, Any]:
    """The top-level counts are of one set of settings, and "other_settings" has the rest."""
    running = is_locked(index.folder)
    with index.reading() as connection:
        every_run = connection.execute(select(runs).order_by(runs.c.id)).all()
        every_settings = connection.execute(select(settings).order_by(settings.c.id)).all()
        seen = choose_settings(connection, None, None)
        arrays = connection.scalar(select(func.sum(schema.batches.c.size))) or 0
    progress = {}
    for each in every_settings:
        with index.reading() as connection:
            progress[each.id] = _classes(connection, each.id)

    # Only the last run can hold the lock. Any other that says "running" was killed.
    history = [_run(row, running and row is every_run[-1]) for row in every_run]
    shown = _headline(every_run, progress, seen.id if seen else None)
    rows = progress.get(shown, [])
    overview = {
        each.id: {
            "key": each.key,
            "recipe": each.recipe,
            "kind": each.kind,
            "default": seen is not None and each.id == seen.id,
            "runs": [row.id for row in every_run if row.settings_id == each.id],
            **_totals(progress[each.id]),
        }
        for each in every_settings
    }
    index_bytes = os.path.getsize(index.folder / INDEX_FILE)
    return {
        "store": str(index.folder),
        "running": running,
        **_totals(rows),
        "described": sum(row["described"] for row in rows),
        "solved": sum(row["solved"] for row in rows),
        "stages": dict.fromkeys(STAGES, 0) | Counter(row["stage"] for row in rows),
        "settings": overview.pop(shown, None),
        "other_settings": list(overview.values()),
        "classes": rows,
        "refusals": _refusals(index, shown, None if every_refusal else _REFUSALS_SHOWN),
        "runs": history,
        "disk": {"index": index_bytes, "arrays": arrays, "total": index_bytes + arrays},
    }


def pending(index: Index, settings_id: int) -> int:
    """The images that jobs with these settings have still to do."""
    with index.reading() as connection:
        return _totals(_classes(connection, settings_id))["pending"]


def _headline(
    every_run: Sequence[Row[*tuple[Any, ...]]],
    progress: dict[int, list[dict[str, Any]]],
    seen: int | None,
) -> int:
    """The settings to report: the last run's if it has work left, or else the largest job's."""
    recent = [row.settings_id for row in reversed(every_run)]
    totals = {settings_id: _totals(rows) for settings_id, rows in progress.items()}
    if recent and totals[recent[0]]["pending"]:
        return recent[0]
    candidates = [seen] if seen else recent[:1]
    candidates += [settings_id for settings_id in recent if totals[settings_id]["pending"]]
    return max(candidates, key=lambda settings_id: totals[settings_id]["images"], default=0)


def _totals(rows: list[dict[str, Any]]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in _COUNTS}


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
    }


def _classes(connection: Connection, settings_id: int) -> list[dict[str, Any]]:
    """Each class's progress, over all runs with these settings."""
    finished = {
        row.class_id: row
        for row in connection.execute(
            select(snapshots)
            .join_from(latest, snapshots)
            .where(latest.c.settings_id == settings_id)
        )
    }
    # An attempt stays open until a later one finishes. A --limit run does not close a full one.
    open_attempts: dict[int, list[Row[*tuple[Any, ...]]]] = defaultdict(list)
    for row in connection.execute(
        select(run_classes, snapshots.c.limited, _HAS_LIMIT.label("partial"))
        .join_from(run_classes, runs)
        .outerjoin(snapshots, snapshots.c.id == run_classes.c.snapshot_id)
        .where(runs.c.settings_id == settings_id)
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


def _refusals(index: Index, settings_id: int | None, most: int | None) -> list[dict[str, str]]:
    refused = schema.refused
    query = (
        select(classes.c.label, refused.c.path, refused.c.cause)
        .join_from(latest, classes)
        .join(refused, refused.c.snapshot_id == latest.c.snapshot_id)
        .where(latest.c.settings_id == settings_id)
        .limit(most)
    )
    return [dict(row._mapping) for row in index.rows(query)]
