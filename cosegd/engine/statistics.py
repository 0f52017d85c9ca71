"""A job's counts: for the progress bars, for `status` in the index, and for the summary."""

import time
from collections import Counter
from collections.abc import Mapping

from cosegd.engine.progress import Progress
from cosegd.engine.schedule import Schedule
from cosegd.engine.summary import Summary
from cosegd.store import corrections
from cosegd.store.runs import Run, Snapshot
from cosegd.text import counted

_HEARTBEAT_SECONDS = 2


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
        self._left: dict[int, dict[str, int]] = {}
        self._unsaved: set[int] = set()
        self._started = self._saved = time.monotonic()

    def announce(self, note: str) -> None:
        """Say it now, and keep it for the summary."""
        self.say(note)
        self.notes.append(note)

    def enrol(self, class_id: int, images: int) -> None:
        self._run.enrol(class_id, images)
        self.waiting[class_id] = images

    def enter(self, class_id: int, stage: str) -> None:
        self._run.update_class(class_id, stage=stage)

    def _left_of(self, class_id: int) -> dict[str, int]:
        return self._left.setdefault(class_id, dict.fromkeys(self.through, self.waiting[class_id]))

    def expect(self, class_id: int, images: Mapping[str, int]) -> None:
        """Say how many images a class has yet to take through each stage. None, if not named."""
        left = self._left_of(class_id)
        for stage in left:
            self._progress.advance(stage, expected=images.get(stage, 0) - left[stage])
            left[stage] = images.get(stage, 0)
        self._unsaved.add(class_id)

    def computed(self, class_id: int, stage: str, images: int) -> None:
        self.through[stage] += images
        if class_id in self.waiting:  # a reference image may be of any class
            self._left_of(class_id)[stage] -= images
        self._progress.advance(stage, computed=images)
        self._unsaved.add(class_id)

    def leave(self, class_id: int) -> None:
        del self.waiting[class_id]
        self._left.pop(class_id, None)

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
        totals, pending = self.totals, sum(self.waiting.values())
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
            seconds=round(time.monotonic() - self._started, 1),
            notes=notes,
            faults=self.faults,
        )
