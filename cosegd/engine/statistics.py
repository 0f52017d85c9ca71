"""A job's counts: for the progress bars, the dashboard, `status` in the index, and the summary."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cosegd.engine.progress import Progress
from cosegd.engine.schedule import Schedule
from cosegd.engine.summary import Summary
from cosegd.store import corrections
from cosegd.store.records import Record
from cosegd.store.runs import Run, Snapshot
from cosegd.text import counted

_HEARTBEAT_SECONDS = 2
_LATEST_MASKS, _LATEST_CLASSES = 8, 6


@dataclass
class ActiveClass:
    label: str
    stage: str = "hash"
    # Hashes, since an image may be tried again.
    refused: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)


class Latest(NamedTuple):
    label: str
    locator: str
    record: Record


class Statistics:
    def __init__(self, run: Run, schedule: Schedule, progress: Progress) -> None:
        self._run, self._progress = run, progress
        self.say = progress.say
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.totals: Counter[str] = Counter()
        self.waiting: dict[int, int] = {}  # images, by the id of each class that is not done
        # The stages that take every image, and how many this run has taken through each.
        self.through = {s.name: 0 for s in (*schedule.images, schedule.solve, *schedule.later)}
        self._columns = {"described": schedule.images[-1].name, "solved": schedule.solve.name}
        self._last = [*self.through][-1]
        self.left: Counter[str] = Counter()  # the images that each has yet to take, with "hash"
        self._left: dict[int, dict[str, int]] = {}
        self.shown: Sequence[str] = ()  # the stages that have a bar
        self.device = "cpu"
        self.active: dict[int, ActiveClass] = {}
        self.latest: deque[Latest] = deque(maxlen=_LATEST_MASKS)
        # Each one's label, and its images: all, absent and refused.
        self.finished: deque[tuple[str, int, int, int]] = deque(maxlen=_LATEST_CLASSES)
        self._unsaved: set[int] = set()
        self._started = self._saved = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def announce(self, note: str) -> None:
        """Say it now, and keep it for the summary."""
        self.say(note)
        self.notes.append(note)

    def enrol(self, class_id: int, images: int) -> None:
        self._run.enrol(class_id, images)
        self.waiting[class_id] = images
        self.totals["pending"] += images
        self.left.update(dict.fromkeys(("hash", *self.through), images))

    def begin(self, class_id: int, label: str) -> None:
        self.active[class_id] = ActiveClass(label)

    def enter(self, class_id: int, stage: str) -> None:
        self._run.update_class(class_id, stage=stage)
        if class_id in self.active:
            self.active[class_id].stage = stage

    def left_of(self, class_id: int) -> dict[str, int]:
        whole = dict.fromkeys(("hash", *self.through), self.waiting[class_id])
        return self._left.setdefault(class_id, whole)

    def _set_left(self, class_id: int, stage: str, images: int) -> None:
        left = self.left_of(class_id)
        self.left[stage] += images - left[stage]
        left[stage] = images

    def expect(self, class_id: int, images: Mapping[str, int]) -> None:
        """Say how many images a class has yet to take through each stage. None, if not named."""
        left = self.left_of(class_id)
        for stage in left:
            self._progress.advance(stage, expected=images.get(stage, 0) - left[stage])
            self._set_left(class_id, stage, images.get(stage, 0))
        self._unsaved.add(class_id)

    def _advance(self, class_id: int, stage: str, images: int) -> None:
        if class_id in self.waiting:  # a reference image may be of any class
            self._set_left(class_id, stage, max(0, self.left_of(class_id)[stage] - images))

    def hashed(self, class_id: int, images: int) -> None:
        self._advance(class_id, "hash", images)

    def computed(self, class_id: int, stage: str, images: int) -> None:
        self.through[stage] += images
        self._advance(class_id, stage, images)
        self._progress.advance(stage, computed=images)
        self._unsaved.add(class_id)

    def refusing(self, class_id: int, hashes: Iterable[str]) -> None:
        """These count for the dashboard at once, and for the summary when their class is done."""
        if class_id in self.active:
            self.active[class_id].refused.update(hashes)

    def show(
        self, class_id: int, stage: str, records: Mapping[str, Record], locators: Mapping[str, str]
    ) -> None:
        if stage == self._last and (active := self.active.get(class_id)):
            active.absent.difference_update(records)
            active.absent.update(k for k, found in records.items() if not found.columns["present"])
            self.latest.extendleft(
                Latest(active.label, locators[key], records[key]) for key in [*records][:2]
            )

    def fail(self, class_id: int, fault: str) -> None:
        """The class stays pending, and no stage waits for it."""
        self.faults.append(fault)
        self.expect(class_id, {})
        self.totals.update(failed=1, abandoned=self.waiting[class_id])
        del self.active[class_id]

    def leave(self, class_id: int) -> None:
        self.left.subtract(self.left_of(class_id))
        self.totals["pending"] -= self.waiting.pop(class_id)
        del self._left[class_id]
        self.active.pop(class_id, None)

    def refuse(self, label: str, causes: Mapping[str, str]) -> None:
        self.totals["refused"] += len(causes)
        for path, cause in sorted(causes.items()):
            self.say(f"Refused {label}/{path}: {cause}")

    def finish_class(
        self, class_id: int, label: str, snapshot: Snapshot, before: Snapshot | None
    ) -> None:
        """`before` is what queries saw until now."""
        run = self._run
        self.leave(class_id)
        absent = snapshot.absent
        if run.kind == "masks":
            decided = corrections.steering(run.writer, class_id).hashes
            absent -= run.absent_among(snapshot, decided) if decided else 0
            if before and before != snapshot and run.shown(class_id) == snapshot:
                self.totals["changed"] += run.changed_masks(before, snapshot, decided)
        self.totals.update(classes=1, done=snapshot.images, absent=absent)
        self.finished.appendleft(
            (label, snapshot.images + snapshot.refused, absent, snapshot.refused)
        )
        self.refuse(label, run.causes(snapshot) if snapshot.refused else {})

    def tick(self) -> None:
        self._progress.tick()
        if time.monotonic() - self._saved > _HEARTBEAT_SECONDS and self._unsaved:
            self.save()

    def save(self, **columns: object) -> None:
        # A class's images count as solved once they are through the last stage.
        of_class = {**self._columns, "solved": self._last}
        with self._run.writer.transaction():
            for class_id in self._unsaved & self.waiting.keys():
                images, left = self.waiting[class_id], self._left[class_id]
                through = {name: max(0, images - left[stage]) for name, stage in of_class.items()}
                self._run.update_class(class_id, **through)
            totals = {name: self.through[stage] for name, stage in of_class.items()}
            self._run.update(**totals, **columns)
        self._unsaved, self._saved = set(), time.monotonic()

    def summary(self) -> Summary:
        totals, pending = self.totals, self.totals["pending"]
        described = self.through[self._columns["described"]]
        notes = list(dict.fromkeys(self.notes))
        if totals["unmatched"]:
            notes.append(f"No class was found in {counted(totals['unmatched'], 'image')}")
        return Summary(
            run=self._run.id,
            classes=totals["classes"],
            images=totals["done"] + totals["refused"] + pending,
            done=totals["done"],
            pending=pending,
            refused=totals["refused"],
            absent=totals["absent"],
            unmatched=totals["unmatched"],
            changed=totals["changed"],
            described=described,
            reused=max(0, totals["done"] - described),
            fitted=totals["fitted"],
            solved=self.through[self._columns["solved"]],
            stages=dict(self.through),
            other_files=totals["other_files"],
            seconds=round(self.seconds, 1),
            notes=notes,
            faults=self.faults,
        )
