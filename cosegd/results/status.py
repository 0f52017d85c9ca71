"""How far a store's jobs have come. It reads only the small tables, and imports no numpy."""

import os
import time
from collections import Counter, defaultdict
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


def status(index: Index, *, every_refusal: bool = False) -> dict[str, Any]:
    """The top-level counts are of the job that is unfinished, or else of what queries see."""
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
    unfinished = [
        row.settings_id
        for row in every_run
        if any(each["stage"] != "done" for each in progress[row.settings_id])
    ]
    shown = seen.id if seen else every_run[-1].settings_id if every_run else None
    if unfinished and unfinished[-1] == every_run[-1].settings_id:
        shown = unfinished[-1]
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
    open_attempts = defaultdict(list)
    for row in connection.execute(
        select(run_classes, snapshots.c.limited)
        .join_from(run_classes, runs)
        .outerjoin(snapshots, snapshots.c.id == run_classes.c.snapshot_id)
        .where(runs.c.settings_id == settings_id)
        .order_by(runs.c.id)
    ):
        attempts = open_attempts[row.class_id]
        if row.stage != "done":
            attempts.append(row)
        elif row.limited:
            attempts[:] = [each for each in attempts if not 0 < each.images <= row.images]
        else:
            attempts.clear()

    rows = []
    for class_id, label in connection.execute(select(classes.c.id, classes.c.label)):
        snapshot, attempts = finished.get(class_id), open_attempts[class_id]
        covered = snapshot.images + snapshot.refused if snapshot else 0
        listed = max((each.images for each in attempts), default=0)
        # A rerun that has not yet found a change in a finished class leaves it finished.
        changed = any(each.stage not in ("waiting", "hash") for each in attempts)
        if snapshot and not changed and listed in (0, covered):
            counts = "done", covered, snapshot.images, 0, snapshot.refused, covered, covered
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
