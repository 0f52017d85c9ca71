"""One run's record, and the snapshots by which its classes become visible."""

import json
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.dialects.sqlite import insert

from cosegd.store import schema
from cosegd.store.schema import latest, maps, members, outcomes, run_classes, runs, shown, snapshots
from cosegd.store.settings import Settings
from cosegd.store.writer import Writer, among


class Basis(NamedTuple):
    """What a snapshot was made from."""

    listing: str | None  # None makes every run look at the class again
    limited: bool = False
    model_id: int | None = None
    corrections: str | None = None
    kept: bool = False


class Snapshot(NamedTuple):
    id: int
    images: int
    refused: int
    absent: int
    basis: Basis


_SNAPSHOTS = select(*snapshots.c["id", "images", "refused", "absent", *Basis._fields])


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
    kind: str

    def update(self, **values: object) -> None:
        self.writer.execute(
            runs.update().filter_by(id=self.id).values(updated=time.time(), **values)
        )

    def withdraw_if_idle(self) -> None:
        """A call that was wrong from the start leaves no run."""
        if not self.writer.rows(select(run_classes).filter_by(run_id=self.id).limit(1)):
            self.writer.execute(runs.delete().filter_by(id=self.id))

    def enrol(self, class_id: int, images: int) -> None:
        row = {"run_id": self.id, "class_id": class_id, "stage": "waiting", "images": images}
        self.writer.put(run_classes, [row])

    def update_class(self, class_id: int, **values: object) -> None:
        statement = run_classes.update().filter_by(run_id=self.id, class_id=class_id)
        self.writer.execute(statement.values(**values))

    def _first(self, query: Select[*tuple[Any, ...]]) -> Snapshot | None:
        for id, images, refused, absent, *basis, kept in self.writer.rows(query.limit(1)):
            return Snapshot(id, images, refused, absent, Basis(*basis, kept=bool(kept)))  # type: ignore[misc]
        return None

    def made_from(self, class_id: int, listing: str) -> Snapshot | None:
        """The newest snapshot of exactly these files with these settings."""
        query = _SNAPSHOTS.filter_by(
            class_id=class_id, settings_id=self.settings_id, listing=listing
        )
        return self._first(query.order_by(snapshots.c.id.desc()))

    def latest(self, class_id: int) -> Snapshot | None:
        """The class's latest with these settings."""
        query = _SNAPSHOTS.join(latest).where(
            latest.c.settings_id == self.settings_id, latest.c.class_id == class_id
        )
        return self._first(query)

    def shown(self, class_id: int) -> Snapshot | None:
        """The one that queries see."""
        return self._first(
            _SNAPSHOTS.join(shown).where(shown.c.kind == self.kind, shown.c.class_id == class_id)
        )

    def causes(self, snapshot: Snapshot) -> dict[str, str]:
        query = select(schema.refused.c.path, schema.refused.c.cause)
        return self.writer.pairs(query.filter_by(snapshot_id=snapshot.id))

    def members(self, snapshot: Snapshot | None) -> dict[tuple[str, str], Placed]:
        """By path and hash."""
        query = (
            select(members.c.path, outcomes.c.hash, *members.c[*Placed._fields])
            .join_from(members, outcomes)
            .where(members.c.snapshot_id == (snapshot and snapshot.id))
        )
        return {(path, key): Placed(*rest) for path, key, *rest in self.writer.rows(query)}

    def _absent(self, snapshot_id: int, *conditions: ColumnElement[bool]) -> int:
        query = select(func.count()).join_from(members, outcomes).where(~outcomes.c.present)
        query = query.where(members.c.snapshot_id == snapshot_id, *conditions)
        return int(self.writer.values(query)[0])

    def absent_among(self, snapshot: Snapshot, hashes: Iterable[str]) -> int:
        return self._absent(snapshot.id, among(outcomes.c.hash, hashes))

    def changed_masks(self, before: Snapshot, after: Snapshot, apart_from: Container[str]) -> int:
        """How many of the images in both have another mask in the second."""
        old = {
            key: placed.outcome_id
            for (_, key), placed in self.members(before).items()
            if key not in apart_from
        }
        pairs = [
            [old[key], placed.outcome_id]
            for (_, key), placed in self.members(after).items()
            if old.get(key, placed.outcome_id) != placed.outcome_id
        ]
        pair = func.json_each(json.dumps(pairs)).table_valued("value")
        first, second = (
            select(case((outcomes.c.present & (outcomes.c.area > 0), maps.c.data)))
            .join_from(outcomes, maps)
            .where(outcomes.c.id == func.json_extract(pair.c.value, side), maps.c.name == "mask")
            .correlate(pair)
            .scalar_subquery()
            for side in ("$[0]", "$[1]")
        )
        query = select(func.count()).select_from(pair).where(first.is_distinct_from(second))
        return int(self.writer.values(query)[0])

    def adopt(self, class_id: int, snapshot: Snapshot) -> None:
        """Make a snapshot this run's result, and the one to show unless it hides a full one."""
        row = {"class_id": class_id, "snapshot_id": snapshot.id}
        with self.writer.transaction():
            for table, owner, before in (
                (latest, {"settings_id": self.settings_id}, self.latest(class_id)),
                (shown, {"kind": self.kind}, self.shown(class_id)),
            ):
                if not snapshot.basis.limited or before is None or before.basis.limited:
                    self.writer.put(table, [row | owner])
            self.update_class(
                class_id,
                stage="done",
                snapshot_id=snapshot.id,
                images=snapshot.images + snapshot.refused,
                described=snapshot.images,
                solved=snapshot.images,
            )

    def publish(
        self, class_id: int, placed: Mapping[str, Placed], causes: Mapping[str, str], basis: Basis
    ) -> Snapshot:
        """Switch a class's results in one transaction. Both mappings are by path."""
        facts = {"images": len(placed), "refused": len(causes), **basis._asdict()}
        owners = {"class_id": class_id, "settings_id": self.settings_id, "run_id": self.id}
        with self.writer.transaction():
            last = self.latest(class_id)
            if last and last.basis == basis and self.causes(last) == causes:
                same = {path: each for (path, _), each in self.members(last).items()} == placed
                if same:  # or a class that every run looks at again would grow the index
                    self.adopt(class_id, last)
                    return last
            new = self.writer.add(snapshots, **facts, **owners)
            self.writer.execute(
                members.insert(),
                [{"snapshot_id": new, "path": path, **p._asdict()} for path, p in placed.items()],
            )
            self.writer.execute(
                schema.refused.insert(),
                [{"snapshot_id": new, "path": path, "cause": c} for path, c in causes.items()],
            )
            absent = self._absent(new)
            self.writer.execute(snapshots.update().filter_by(id=new).values(absent=absent))
            snapshot = Snapshot(new, len(placed), len(causes), absent, basis)
            self.adopt(class_id, snapshot)
        return snapshot


def begin_run(
    writer: Writer,
    settings: Settings,
    *,
    call: Mapping[str, Any],
    environment: Mapping[str, Any],
) -> Run:
    with writer.transaction():
        # We hold the lock, so an earlier run that still says "running" was killed.
        writer.execute(runs.update().filter_by(state="running").values(state="interrupted"))
        # The options may differ for one key, as when the weights have moved.
        known = insert(schema.settings).values(asdict(settings))
        writer.execute(known.on_conflict_do_update(["key"], set_={"options": settings.options}))
        settings_id = writer.id_of(schema.settings, key=settings.key)
        now = time.time()
        run_id = writer.add(
            runs,
            settings_id=settings_id,
            started=now,
            updated=now,
            state="running",
            device="cpu",
            call=call,
            environment=environment,
        )
    return Run(writer, run_id, settings_id, settings.key, settings.describe_key, settings.kind)
