"""Planning the work that is keyed by an image's content: its hash, and its image stages."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from cosegd.engine import tasks
from cosegd.engine.dispatch import Plan, Step, Task
from cosegd.engine.guarding import Changed, Context, Image
from cosegd.engine.membership import File
from cosegd.engine.schedule import Schedule
from cosegd.engine.statistics import Statistics
from cosegd.engine.workers import Workers
from cosegd.errors import DamagedBatch
from cosegd.store import descriptions, files, upkeep
from cosegd.store.runs import Run

T = TypeVar("T")

_HASH_BATCH = 256
_MOST_ATTEMPTS = 20


def even_parts(items: Sequence[T], largest: int) -> Iterator[Sequence[T]]:
    count = math.ceil(len(items) / largest)
    for part in range(count):
        yield items[part * len(items) // count : (part + 1) * len(items) // count]


class Owned(NamedTuple):
    """An image, and the class that is to own its description."""

    class_id: int
    locator: str


@dataclass
class Describer:
    """One for the whole job, so that a photo in two classes is done once."""

    run: Run
    schedule: Schedule
    context: Context
    statistics: Statistics
    workers: Workers
    _claimed: set[str] = field(default_factory=set)

    def retrying(self, attempt: Callable[[], Step[T]], class_ids: Iterable[int]) -> Step[T]:
        """Start again, from the listing, whenever a file or a batch is not what it was."""
        writer, attempts = self.run.writer, 0
        while True:
            try:
                return (yield from attempt())
            except (Changed, DamagedBatch) as setback:
                if (attempts := attempts + 1) == _MOST_ATTEMPTS:
                    raise
                if isinstance(setback, DamagedBatch):
                    self.statistics.say(f"Repairing: {setback}")
                    descriptions.mark_damaged(writer, setback.args[:1])
                else:
                    for class_id in class_ids:
                        files.distrust(writer, class_id, setback.args[1:])

    def hash(
        self, wanted: Mapping[int, Sequence[File]]
    ) -> Step[tuple[dict[File, str], dict[File, Exception]]]:
        """The hashes of some files of some classes, and why the others have none."""
        writer, hashes, failed = self.run.writer, dict[File, str](), dict[File, Exception]()

        def record(class_id: int, part: Sequence[File], found: Sequence[str | Exception]) -> None:
            pairs = list(zip(part, found, strict=True))
            new = {file: key for file, key in pairs if isinstance(key, str)}
            failed.update((file, error) for file, error in pairs if isinstance(error, Exception))
            hashes.update(new)
            rows = [
                (file.source_id, file.path, files.KnownFile(file.stamp, key, file.size))
                for file, key in new.items()
            ]
            files.remember(writer, class_id, rows)
            self.statistics.hashed(class_id, len(part))

        stale = defaultdict(list)
        for class_id, some in wanted.items():
            known, without_size = files.known_files(writer, class_id), dict[File, str]()
            for file in some:
                before = known[file.source_id].get(file.path)
                if before is None or before.stamp != file.stamp:
                    stale[class_id].append(file)
                else:
                    (without_size if before.size is None else hashes)[file] = before.hash
            record(class_id, list(without_size), list(without_size.values()))
        if stale:
            yield (
                Task(
                    "hash",
                    partial(tasks.hash_files, [file.locator for file in part]),
                    partial(record, class_id, part),
                )
                for class_id, some in stale.items()
                for part in even_parts(some, _HASH_BATCH)
            )
        return hashes, failed

    def located(self, hashes: Iterable[str]) -> dict[str, str]:
        """The batch of each that is described."""
        return descriptions.locate(self.run.writer, self.run.describe_key, hashes)

    def describe(self, images: Mapping[str, Owned]) -> Plan:
        """Describe or refuse these, or else wait for the class that is doing so. Then ask again."""
        mine = {key: image for key, image in images.items() if key not in self._claimed}
        if not mine:
            while not self._claimed.isdisjoint(images):
                yield ()
            return
        self._claimed.update(mine)
        try:
            while True:
                first, batch_of = self._earliest_work(mine)
                if not batch_of:
                    return
                yield self._tasks(first, mine, batch_of)
        finally:
            self._claimed.difference_update(mine)

    def _earliest_work(self, images: Mapping[str, Owned]) -> tuple[int, dict[str, str]]:
        """The first stage that some images need, and their batches of the stage before it."""
        writer, schedule = self.run.writer, self.schedule
        left = images.keys() - descriptions.refused_among(writer, [self.run.describe_key], images)
        left -= self.located(left).keys()
        found: tuple[int, dict[str, str]] = 0, {}
        for number in reversed(range(1, len(schedule.images))):
            key = schedule.keys[schedule.images[number - 1].name]
            if batch_of := descriptions.locate(writer, key, left):
                found, left = (number, batch_of), left - batch_of.keys()
        return (0, dict.fromkeys(left, "")) if left else found

    def _tasks(
        self, first: int, images: Mapping[str, Owned], batch_of: Mapping[str, str]
    ) -> Iterator[Task]:
        stages = self.schedule.fused(first)
        writer, key = self.run.writer, self.schedule.keys[stages[-1].name]

        def then(result: tasks.Described) -> Iterable[Task]:
            """Each batch goes on by itself, so that the cores do not wait for a whole class."""
            if not result.batch or stages[-1] is self.schedule.images[-1]:
                return ()
            done = dict.fromkeys(result.batch.hashes, result.batch.name)
            return self._tasks(first + len(stages), images, done)

        def record(class_id: int, result: tasks.Described) -> None:
            if result.batch:
                descriptions.add_batch(writer, key, class_id, result.batch)
                for stage in stages:
                    self.statistics.computed(class_id, stage.name, len(result.batch.hashes))
            descriptions.refuse(writer, self.run.describe_key, result.refused)
            self.statistics.refusing(class_id, result.refused)
            if result.changed:
                raise Changed(str(result.changed[0]), *(c.args[1] for c in result.changed))

        by_class = defaultdict(list)
        for each, batch in sorted(batch_of.items(), key=lambda item: item[::-1]):
            by_class[images[each].class_id].append(Image(each, images[each].locator, batch))
        for class_id, some in by_class.items():
            for part in even_parts(some, self.workers.batch_size(*stages)):
                work = partial(tasks.describe, self.context, stages, part)
                recording = partial(record, class_id)
                yield Task(stages[-1].name, work, recording, stages[0].resource, then)

    def drop_leftovers(self, class_id: int) -> None:
        """A description holds the arrays of the stages before it, so their own batches go."""
        for stage in self.schedule.images[:-1]:
            upkeep.prune_class(
                self.run.writer, class_id, self.schedule.keys[stage.name], self._claimed
            )
        descriptions.drop_damaged(self.run.writer, self.run.describe_key, class_id)

    def task(self, name: str, call: Any, images: int, record: Callable[[Any], None]) -> Task:
        """A task that reads descriptions, and no image."""
        return Task(name, partial(tasks.over_descriptions, self.context, call, images), record)
