"""One run's record, and the snapshots by which its classes become visible."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import select

from cosegd.store import schema
from cosegd.store.keys import digest
from cosegd.store.schema import latest, members, outcomes, run_classes, runs, snapshots
from cosegd.store.writer import Writer


class Snapshot(NamedTuple):
    id: int
    limited: bool
    images: int
    refused: int


class Placed(NamedTuple):
    """A file and its outcome."""

    locator: str
    outcome_id: int
    group_number: int


@dataclass(frozen=True)
class Run:
    writer: Writer
    id: int
    settings_id: int
    settings_key: str
    describe_key: str

    def update(self, **values: object) -> None:
        self.writer.execute(
            runs.update().filter_by(id=self.id).values(updated=time.time(), **values)
        )

    def enrol(self, class_id: int, images: int) -> None:
        row = {"run_id": self.id, "class_id": class_id, "stage": "waiting", "images": images}
        self.writer.put(run_classes, [row])

    def update_class(self, class_id: int, **values: object) -> None:
        statement = run_classes.update().filter_by(run_id=self.id, class_id=class_id)
        self.writer.execute(statement.values(**values))

    def unchanged(self, class_id: int, listing: str) -> Snapshot | None:
        """The snapshot, if any, that was made from exactly these files with these settings."""
        query = (
            select(*(snapshots.c[name] for name in Snapshot._fields))
            .filter_by(class_id=class_id, settings_id=self.settings_id, listing=listing)
            .order_by(snapshots.c.id.desc())
            .limit(1)
        )
        return next((Snapshot(*row) for row in self.writer.rows(query)), None)

    def causes(self, snapshot: Snapshot) -> dict[str, str]:
        query = select(schema.refused.c.path, schema.refused.c.cause)
        return self.writer.pairs(query.filter_by(snapshot_id=snapshot.id))

    def shown(self, class_id: int) -> dict[tuple[str, str], Placed]:
        """The class's latest results, by path and hash."""
        query = (
            select(members.c.path, outcomes.c.hash, *(members.c[name] for name in Placed._fields))
            .join_from(latest, members, latest.c.snapshot_id == members.c.snapshot_id)
            .join(outcomes)
            .where(latest.c.settings_id == self.settings_id, latest.c.class_id == class_id)
        )
        return {(path, key): Placed(*rest) for path, key, *rest in self.writer.rows(query)}

    def adopt(self, class_id: int, snapshot: Snapshot) -> None:
        """Make a snapshot this run's result, and the latest unless it would hide a fuller one."""
        key = {"settings_id": self.settings_id, "class_id": class_id}
        with self.writer.transaction():
            full = select(latest).filter_by(**key).join(snapshots).filter_by(limited=False)
            if not (snapshot.limited and self.writer.rows(full)):
                self.writer.put(latest, [{**key, "snapshot_id": snapshot.id}])
            self.update_class(
                class_id,
                stage="done",
                snapshot_id=snapshot.id,
                images=snapshot.images + snapshot.refused,
                described=snapshot.images,
                solved=snapshot.images,
            )

    def publish(
        self,
        class_id: int,
        placed: Mapping[str, Placed],
        causes: Mapping[str, str],
        *,
        listing: str | None,
        limited: bool,
    ) -> Snapshot:
        """Switch a class's results in one transaction. Both mappings are by path."""
        facts = {"limited": limited, "images": len(placed), "refused": len(causes)}
        owners = {"class_id": class_id, "settings_id": self.settings_id, "run_id": self.id}
        with self.writer.transaction():
            new = self.writer.add(snapshots, listing=listing, **facts, **owners)
            self.writer.execute(
                members.insert(),
                [{"snapshot_id": new, "path": path, **p._asdict()} for path, p in placed.items()],
            )
            self.writer.execute(
                schema.refused.insert(),
                [{"snapshot_id": new, "path": path, "cause": c} for path, c in causes.items()],
            )
            snapshot = Snapshot(new, limited, len(placed), len(causes))
            self.adopt(class_id, snapshot)
        return snapshot


def begin_run(
    writer: Writer,
    *,
    recipe: str,
    kind: str,
    parameters: Mapping[str, Any],
    call: Mapping[str, Any],
    environment: Mapping[str, Any],
) -> Run:
    """`parameters` holds the settings of the stages "describe" and "solve"."""
    key, describe_key = digest(recipe, parameters), digest(parameters["describe"])
    with writer.transaction():
        # We hold the lock, so an earlier run that still says "running" was killed.
        writer.execute(runs.update().filter_by(state="running").values(state="interrupted"))
        known = writer.values(select(schema.settings.c.id).filter_by(key=key))
        settings = {"recipe": recipe, "kind": kind, "parameters": parameters}
        settings_id = (
            known[0]
            if known
            else writer.add(schema.settings, key=key, describe_key=describe_key, **settings)
        )
        now = time.time()
        run_id = writer.add(
            runs,
            settings_id=settings_id,
            started=now,
            updated=now,
            state="running",
            call=call,
            environment=environment,
        )
    return Run(writer, run_id, settings_id, key, describe_key)
