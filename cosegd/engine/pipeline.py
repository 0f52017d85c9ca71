"""One class's way through the stages: hash, describe, fit, solve, publish.

Each step asks the index what is missing and computes only that, so a first run, a resumed one and
a second attempt after a change are the same code.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from cosegd.engine import tasks
from cosegd.engine.dispatch import Plan, Task
from cosegd.engine.membership import Catalogue, File, Membership, one_file_a_path, settle_absent
from cosegd.engine.statistics import Tally
from cosegd.engine.tasks import Changed, Context, Image
from cosegd.errors import DamagedBatch, ImageError, IncompleteClass, SourceError
from cosegd.sources.reading import read_bytes
from cosegd.store import descriptions, files, outcomes
from cosegd.store.keys import digest
from cosegd.store.runs import Placed, Run
from cosegd.text import counted

T = TypeVar("T")
Step = Generator[Iterable[Task], None, T]

_HASH_BATCH = 256
_MOST_ATTEMPTS = 20


@dataclass
class Shared:
    """What all classes of a job have in common."""

    run: Run
    catalogue: Catalogue
    context: Context
    tally: Tally
    batch_size: int
    retry_refused: bool
    describing: set[str] = field(default_factory=set)  # so a photo in two classes is done once
    in_use: dict[int, set[str]] = field(default_factory=dict)  # by class id; pruning spares them


def _even_parts(items: Sequence[T], largest: int) -> Iterator[Sequence[T]]:
    count = math.ceil(len(items) / largest)
    for part in range(count):
        yield items[part * len(items) // count : (part + 1) * len(items) // count]


class ClassPipeline:
    def __init__(self, shared: Shared, label: str, class_id: int) -> None:
        self._shared, self._label, self._id = shared, label, class_id
        self._run, self._writer, self._context = shared.run, shared.run.writer, shared.context
        self._tally = shared.tally
        self._scopes = [self._run.describe_key, self._run.settings_key]
        self._pardon_due = shared.retry_refused

    def plan(self) -> Plan:
        """Start again, from the listing, whenever a file or a batch is not what it was."""
        try:
            for attempts_left in reversed(range(_MOST_ATTEMPTS)):
                try:
                    return (yield from self._attempt())
                except (Changed, DamagedBatch) as setback:
                    if not attempts_left:
                        raise
                    if isinstance(setback, DamagedBatch):
                        self._tally.say(f"Repairing: {setback}")
                        descriptions.mark_damaged(self._writer, setback.args[:1])
                    else:
                        files.distrust(self._writer, self._id, setback.args[1:])
        finally:
            self._shared.in_use.pop(self._id, None)

    def _list(self) -> Membership:
        members = self._shared.catalogue.list(self._label, self._id)
        if not members.files:
            raise SourceError(f"the images of {self._label} have vanished from their source")
        return members

    def _attempt(self) -> Plan:
        members = self._list()
        known = files.known_files(self._writer, self._id)
        hashes, unread = yield from self._hash(members, known)
        chosen = one_file_a_path(self._label, members, hashes)
        moved, away = settle_absent(self._label, members, known, chosen)
        locators = {key: file.locator for file, key in chosen.values()}
        self._shared.in_use[self._id] = set(locators)
        if self._pardon_due:
            descriptions.pardon(self._writer, self._scopes, locators)
            self._pardon_due = False
        solved, refused = yield from self._compute(locators)

        # Files added meanwhile wait for the next run, or a growing class would never finish.
        now = self._list()
        if edited := set(members.files).difference(now.files, now.beyond_limit):
            raise Changed(f"{min(edited).locator} changed during the job")
        placed = {
            path: Placed(file.locator, *solved[key])
            for path, (file, key) in chosen.items()
            if key in solved
        }
        causes = {p: c for p, c in (members.unreadable | unread).items() if p not in chosen}
        causes |= {path: refused[key] for path, (_, key) in chosen.items() if key in refused}
        if not members.beyond_limit:
            placed |= self._carried(away, placed, causes)
        listed = {(file.source_id, file.path) for file in members.files + members.beyond_limit}
        with self._writer.transaction():
            had = {
                (source, path) for source in [*members.reached, *moved] for path in known[source]
            }
            files.drop(self._writer, self._id, had - listed)
            descriptions.drop_damaged(self._writer, self._run.describe_key, self._id)
            staying = {k: place for k, place in members.absent.items() if k not in moved}
            settled = Membership(
                members.files, members.unreadable, members.beyond_limit, {}, staying
            )
            snapshot = self._run.publish(
                self._id,
                placed,
                causes,
                listing=None if unread else settled.digest,  # try unread files at every run
                limited=bool(members.beyond_limit),
            )
        self._tally.finish_class(self._id, self._label, snapshot, causes)

    def _carried(
        self, away: Mapping[str, str], placed: Mapping[str, Placed], causes: Mapping[str, str]
    ) -> dict[str, Placed]:
        """The images of a source that is out of reach keep their masks, in groups of their own."""
        shown = self._run.shown(self._id) if away else {}
        kept = {
            p: shown[p, key] for p, key in away.items() if (p, key) in shown and p not in causes
        }
        first = 1 + max((place.group_number for place in placed.values()), default=-1)
        groups = sorted({place.group_number for place in kept.values()})
        numbers = {old: new for new, old in enumerate(groups, first)}
        if away:
            self._tally.notes.append(
                f"{self._label} has {counted(len(away), 'image')} in a source that is out of "
                f"reach, and the earlier results of {len(kept):,} were kept"
            )
        return {p: old._replace(group_number=numbers[old.group_number]) for p, old in kept.items()}

    def _hash(
        self, members: Membership, known: Mapping[int, Mapping[str, files.KnownFile]]
    ) -> Step[tuple[dict[File, str], dict[str, str]]]:
        """Every file's hash, and by path the cause for those that cannot be read."""
        hashes: dict[File, str] = {}
        failed: dict[File, object] = {}
        for file in members.files:
            if (before := known[file.source_id].get(file.path)) and before.stamp == file.stamp:
                hashes[file] = before.hash

        def record(part: Sequence[File], found: Sequence[str | Exception]) -> None:
            pairs = list(zip(part, found, strict=True))
            new = {file: key for file, key in pairs if isinstance(key, str)}
            failed.update((file, error) for file, error in pairs if file not in new)
            hashes.update(new)
            rows = [(f.source_id, f.path, files.KnownFile(f.stamp, k)) for f, k in new.items()]
            files.remember(self._writer, self._id, rows)

        if stale := [file for file in members.files if file not in hashes]:
            self._tally.enter(self._id, "hash")
            yield (
                Task("hash", partial(tasks.hash_files, [f.locator for f in p]), partial(record, p))
                for p in _even_parts(stale, _HASH_BATCH)
            )
        unread = {file.path: _own_fault(file, error) for file, error in failed.items()}
        if not hashes and not all(isinstance(error, ImageError) for error in failed.values()):
            raise IncompleteClass(f"none of its images can be read ({min(unread.values())})")
        return hashes, unread

    def _compute(
        self, locators: Mapping[str, str]
    ) -> Step[tuple[dict[str, outcomes.Solved], dict[str, str]]]:
        """Each hash's outcome or refusal. A refusal changes the class, so it all comes round."""
        describe_key, alone = self._run.describe_key, self._context.recipe.kind == "regions"
        while True:
            refused = descriptions.refused_among(self._writer, self._scopes, locators)
            usable = sorted(locators.keys() - refused.keys())
            solution = digest(self._run.settings_key, None if alone else usable)
            solved = outcomes.solved_among(self._writer, solution, usable)
            unsolved = [key for key in usable if key not in solved]
            needed = usable if unsolved and not alone else unsolved
            batch_of = descriptions.locate(self._writer, describe_key, needed)
            damaged = descriptions.locate(self._writer, describe_key, usable, damaged=True)
            missing = sorted({*needed, *damaged} - batch_of.keys())
            self._tally.expect(self._id, describe=len(missing), solve=len(unsolved))
            if missing:
                yield from self._describe([Image(key, locators[key]) for key in missing])
            elif unsolved:
                images = [Image(key, locators[key], batch_of[key]) for key in needed]
                yield from self._solve(solution, images, solved, alone)
            else:
                return solved, refused

    def _describe(self, images: Sequence[Image]) -> Plan:
        def record(result: tasks.Described) -> None:
            if result.batch:
                descriptions.add_batch(self._writer, self._run.describe_key, self._id, result.batch)
            descriptions.refuse(self._writer, self._run.describe_key, result.refused)
            self._tally.computed(
                self._id, "describe", len(result.batch.hashes) if result.batch else 0
            )
            if result.changed:
                raise Changed(str(result.changed[0]), *(c.args[1] for c in result.changed))

        describing = self._shared.describing
        mine = [image for image in images if image.hash not in describing]
        self._tally.enter(self._id, "describe")
        if not mine:
            while any(image.hash in describing for image in images):
                yield ()
            return
        describing.update(image.hash for image in mine)
        try:
            yield (
                Task("describe", partial(tasks.describe, self._context, part), record)
                for part in _even_parts(mine, self._shared.batch_size)
            )
        finally:
            describing.difference_update(image.hash for image in mine)

    def _solve(
        self, solution: str, images: Sequence[Image], solved: Mapping[str, object], alone: bool
    ) -> Plan:
        def record(number: int, result: tasks.GroupSolved) -> None:
            outcomes.add_group(self._writer, solution, 0 if alone else number, result.records)
            descriptions.refuse(self._writer, self._run.settings_key, result.refused)
            self._tally.computed(self._id, "solve", len(result.records))
            if result.refused and not alone:
                raise Changed(f"an image was refused: {min(result.refused.values())}")

        fitted: list[tasks.Fitted] = []
        if alone:
            fitted.append(tasks.Fitted(None, [[row] for row in range(len(images))]))
        else:
            self._tally.enter(self._id, "fit")
            described = [(image.hash, image.batch) for image in images]
            yield [Task("fit", partial(tasks.fit, self._context, described), fitted.append)]
        model, groups = fitted[0]
        self._tally.enter(self._id, "solve")
        work = partial(tasks.solve, self._context, model)
        yield (
            Task("solve", partial(work, [images[row] for row in rows]), partial(record, number))
            for number, rows in enumerate(groups)
            if any(images[row].hash not in solved for row in rows)
        )
        if model:
            self._writer.batches.delete(model)


def _own_fault(file: File, error: object) -> str:
    """Why a file cannot be read, where the driver agrees that it is the file's own fault."""
    try:
        read_bytes(file.locator)
    except ImageError as own:
        return str(own)
    except PermissionError:
        return "permission to read it is denied"
    except FileNotFoundError:
        pass
    raise Changed(f"a worker cannot read {file.locator}: {error}")
