"""A job's counts: for the progress bars, for `status` in the index, and for the summary."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from cosegd.engine.progress import Progress
from cosegd.store.runs import Run, Snapshot

_COLUMNS = {"describe": "described", "solve": "solved"}
_HEARTBEAT_SECONDS = 2


class Tally:
    def __init__(self, run: Run, progress: Progress) -> None:
        self._run, self._progress = run, progress
        self.say = progress.say
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.totals: Counter[str] = Counter()
        self.waiting: dict[int, int] = {}  # images, by the id of each class that is not done
        self._left: dict[int, dict[str, int]] = {}
        self._unsaved: set[int] = set()
        self._started = self._saved = time.monotonic()

    def enrol(self, class_id: int, images: int) -> None:
        self._run.enrol(class_id, images)
        self.waiting[class_id] = images

    def enter(self, class_id: int, stage: str) -> None:
        self._run.update_class(class_id, stage=stage)

    def _left_of(self, class_id: int) -> dict[str, int]:
        return self._left.setdefault(class_id, dict.fromkeys(_COLUMNS, self.waiting[class_id]))

    def expect(self, class_id: int, **images: int) -> None:
        """Say how many images a class has yet to take through each stage."""
        left = self._left_of(class_id)
        for stage, count in images.items():
            self._progress.advance(stage, expected=count - left[stage])
            left[stage] = count
        self._unsaved.add(class_id)

    def computed(self, class_id: int, stage: str, images: int) -> None:
        self.totals[_COLUMNS[stage]] += images
        self._left_of(class_id)[stage] -= images
        self._progress.advance(stage, computed=images)
        self._unsaved.add(class_id)

    def finish_class(
        self, class_id: int, label: str, snapshot: Snapshot, causes: Mapping[str, str]
    ) -> None:
        del self.waiting[class_id]
        self._left.pop(class_id, None)
        self.totals.update(classes=1, done=snapshot.images, refused=snapshot.refused)
        for path, cause in sorted(causes.items()):
            self.say(f"Refused {label}/{path}: {cause}")

    def tick(self) -> None:
        self._progress.tick()
        if time.monotonic() - self._saved > _HEARTBEAT_SECONDS and self._unsaved:
            self.save()

    def save(self, **columns: object) -> None:
        with self._run.writer.transaction():
            for class_id in self._unsaved & self.waiting.keys():
                images, left = self.waiting[class_id], self._left[class_id]
                through = {_COLUMNS[stage]: max(0, images - n) for stage, n in left.items()}
                self._run.update_class(class_id, **through)
            self._run.update(**{name: self.totals[name] for name in _COLUMNS.values()}, **columns)
        self._unsaved, self._saved = set(), time.monotonic()

    def summary(self) -> dict[str, Any]:
        totals, pending = self.totals, sum(self.waiting.values())
        return {
            "run": self._run.id,
            "classes": totals["classes"],
            "images": totals["done"] + totals["refused"] + pending,
            "done": totals["done"],
            "pending": pending,
            "refused": totals["refused"],
            "described": totals["described"],
            "reused": max(0, totals["done"] - totals["described"]),
            "solved": totals["solved"],
            "other_files": totals["other_files"],
            "seconds": round(time.monotonic() - self._started, 1),
            "notes": self.notes,
            "faults": self.faults,
        }
