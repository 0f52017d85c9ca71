"""One class's way through a job: list, hash, compute, publish.

Each step asks the index what is missing and computes only that, so a first run, a resumed one and
a second attempt after a change are the same code.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from cosegd.engine.describing import Describer
from cosegd.engine.dispatch import Plan, Step
from cosegd.engine.guarding import Changed
from cosegd.engine.membership import File, Membership, one_file_a_path, settle_absent
from cosegd.engine.reference import Reference
from cosegd.engine.renames import Renames
from cosegd.engine.request import Request
from cosegd.engine.solving import ClassSolver, Computed
from cosegd.errors import ImageError, IncompleteClass, SourceError
from cosegd.sources.reading import read_bytes
from cosegd.store import corrections, descriptions, files, models
from cosegd.store.outcomes import Solved
from cosegd.store.runs import Basis, Placed
from cosegd.text import counted


class Lister(Protocol):
    def list(self, label: str, class_id: int | None) -> Membership: ...


@dataclass
class Shared:
    """What all classes of a job have in common."""

    request: Request
    describer: Describer
    lister: Lister
    reference: Reference
    renames: Renames
    kept: dict[int, int] = field(default_factory=dict)  # model ids, by class id: these fit nothing
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by label, then hash
    in_use: dict[int, set[str]] = field(default_factory=dict)  # by class id; pruning spares them


def hash_class(
    describer: Describer, label: str, class_id: int, members: Membership
) -> Step[tuple[dict[str, tuple[File, str]], dict[str, str]]]:
    """By path: each file with its hash, and the cause for those that cannot be read."""
    describer.statistics.enter(class_id, "hash")
    hashes, failed = yield from describer.hash({class_id: members.files})
    unread = {file.path: _own_fault(file, error) for file, error in failed.items()}
    if not hashes and not all(isinstance(error, ImageError) for error in failed.values()):
        raise IncompleteClass(f"none of its images can be read ({min(unread.values())})")
    return one_file_a_path(label, members, hashes), unread


class ClassPipeline:
    def __init__(self, shared: Shared, label: str, class_id: int) -> None:
        self._shared, self._label, self._id = shared, label, class_id
        self._describer, self._statistics = shared.describer, shared.describer.statistics
        self._run, self._writer = shared.describer.run, shared.describer.run.writer
        self._pardon_due = shared.request.retry_refused

    def plan(self) -> Plan:
        try:
            yield from self._describer.retrying(self._attempt, [self._id])
        finally:
            self._shared.in_use.pop(self._id, None)

    def _list(self) -> Membership:
        members = self._shared.lister.list(self._label, self._id)
        if not members.files:
            raise SourceError(f"the images of {self._label} have vanished from their source")
        return members

    def _solver(self, locators: Mapping[str, str], former: Iterable[int]) -> ClassSolver:
        shared, steering = self._shared, corrections.NONE
        if self._run.kind == "masks":
            steering = corrections.steering(self._writer, self._id)
        solver = ClassSolver(
            self._describer, shared.reference, self._id, locators, steering, shared.request.refit
        )
        solver.scores = shared.scores.get(self._label, {})
        if model_id := shared.kept.get(self._id):
            solver.kept = models.load(self._writer, model_id)
            for last in map(self._run.latest, (self._id, *former)):
                if last and last.basis.model_id == model_id:
                    earlier = self._run.members(last).items()
                    solver.carried = {key: Solved(*placed[1:]) for (_, key), placed in earlier}
                    break
        return solver

    def _attempt(self) -> Plan:
        members, writer = self._list(), self._writer
        known = files.known_files(writer, self._id)
        chosen, unread = yield from hash_class(self._describer, self._label, self._id, members)
        moved, away = settle_absent(self._label, members, known, chosen)
        locators = {key: file.locator for file, key in chosen.values()}
        self._shared.in_use[self._id] = set(locators)
        if self._pardon_due:
            descriptions.pardon(writer, [self._run.describe_key, self._run.settings_key], locators)
            self._pardon_due = False
        former = self._shared.renames.former_classes(locators.keys())
        for old in former:
            corrections.follow(writer, old.id, self._id)
            if self._shared.request.keep_models and old.id in self._shared.kept:
                self._shared.kept.setdefault(self._id, self._shared.kept[old.id])
        solver = self._solver(locators, [old.id for old in former])
        computed = yield from solver.compute()

        # Files added meanwhile wait for the next run, or a growing class would never finish.
        now = self._list()
        if edited := set(members.files).difference(now.files, now.beyond_limit):
            raise Changed(f"{min(edited).locator} changed during the job")
        causes = {p: c for p, c in (members.unreadable | unread).items() if p not in chosen}
        causes |= {p: computed.refused[k] for p, (_, k) in chosen.items() if k in computed.refused}
        staying = {} if members.beyond_limit else self._out_of_reach(away, causes)
        listed = {(file.source_id, file.path) for file in members.files + members.beyond_limit}
        had = {(source, path) for source in [*members.reached, *moved] for path in known[source]}
        absent = {source: place for source, place in members.absent.items() if source not in moved}
        settled = Membership(members.files, members.unreadable, members.beyond_limit, {}, absent)
        basis = Basis(
            listing=None if unread else settled.digest,  # try unread files at every run
            limited=bool(members.beyond_limit),
            model_id=computed.model.id if computed.model else None,
            corrections=None if solver.kept else solver.steering.digest,
            kept=solver.kept is not None,
        )
        with writer.transaction():
            files.drop(writer, self._id, had - listed)
            before = self._run.shown(self._id)
            snapshot = self._run.publish(
                self._id, _placed(chosen, computed, staying), causes, basis
            )
            if self._run.kind == "masks" and not basis.limited:
                for old in former:
                    self._statistics.announce(
                        self._shared.renames.retire(old, self._label, self._id)
                    )
            if self._run.kind == "masks":
                corrections.carry_acceptances(writer, self._id, snapshot.id)
        self._describer.drop_leftovers(self._id)
        self._statistics.finish_class(self._id, self._label, snapshot, before)

    def _out_of_reach(
        self, away: Mapping[str, str], causes: Mapping[str, str]
    ) -> dict[str, Placed]:
        """The images of a source that is out of reach keep their masks."""
        if not away:
            return {}
        earlier = self._run.members(self._run.latest(self._id))
        kept = {p: earlier[p, k] for p, k in away.items() if (p, k) in earlier and p not in causes}
        self._statistics.notes.append(
            f"{self._label} has {counted(len(away), 'image')} in a source that is out of "
            f"reach, and the earlier results of {len(kept):,} were kept"
        )
        return kept


def _placed(
    chosen: Mapping[str, tuple[File, str]], computed: Computed, staying: Mapping[str, Placed]
) -> dict[str, Placed]:
    """By path. The groups of all parts are numbered in one run, from 0."""
    parts = [
        {
            path: Placed(file.locator, *part[key])
            for path, (file, key) in chosen.items()
            if key in part
        }
        for part in computed.parts
    ]
    placed: dict[str, Placed] = {}
    first = 0
    for part in (*parts, staying):
        groups = sorted({each.group_number for each in part.values()})
        numbers = {old: new for new, old in enumerate(groups, first)}
        placed |= {
            p: each._replace(group_number=numbers[each.group_number]) for p, each in part.items()
        }
        first += len(groups)
    return placed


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
