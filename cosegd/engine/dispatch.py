"""Run plans on a cluster, with a bounded number of tasks in flight.

A plan is a generator. It yields the tasks of one stage, and resumes when all are recorded. If one
fails, the rest of the stage is dropped and the error is raised inside the plan.
"""

import asyncio
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar

import cloudpickle
from distributed import Future, KilledWorker

from cosegd.engine.gpus import CPU, MOST_THREADS, SHARE
from cosegd.engine.preflight import resources
from cosegd.engine.task_wrapper import Reply, perform
from cosegd.engine.workers import Workers
from cosegd.errors import CosegdError
from cosegd.version import __version__

_POLL_SECONDS = 0.01
# While every worker has a task waiting, results collect for this long and share one commit.
_GATHER_SECONDS = 0.1
_CENSUS_SECONDS = 2
_MOST_LOST_WORKERS = 25
_FETCH_SECONDS = 300  # for the reply of a task that has finished
_MOST_UNFETCHED = 2


@dataclass
class Task:
    stage: str  # what the dashboard shows
    work: Callable[[bool], Any]  # runs on a worker; the argument asks for isolation
    record: Callable[[Any], None] = lambda result: None  # runs on the driver, in a transaction
    resource: str | None = None
    then: Callable[[Any], Iterable["Task"]] | None = None  # gives the tasks that its result allows
    lost_workers: int = 0
    unfetched: int = 0


T = TypeVar("T")
Step = Generator[Iterable[Task], None, T]
Plan = Step[None]


@dataclass(eq=False)
class _Active:
    plan: Plan
    unsent: Iterator[Task] | None = None
    held: Task | None = None  # the next, for which there was no room
    following: deque[Task] = field(default_factory=deque)  # from `Task.then`
    in_flight: int = 0
    error: Exception | None = None

    @property
    def feeds_the_cores(self) -> bool:
        """Its next task is a GPU's, and gives the cores work. That goes before older plans' too."""
        return bool(self.held and self.held.resource and self.held.then)


class _Unfetched(Exception):
    """A task finished, and its reply does not arrive."""


async def _fetch(future: Future, replies: "SimpleQueue[tuple[Future, object]]") -> None:
    """Always deliver something. Dask's `as_completed` drops a future that it cannot fetch."""
    try:
        fetching = asyncio.ensure_future(future.client.gather(future, asynchronous=True))
        finished = None
        while not (await asyncio.wait([fetching], timeout=min(1, _FETCH_SECONDS)))[0]:
            if finished is None and future.done():
                finished = time.monotonic()
            if finished is not None and time.monotonic() - finished > _FETCH_SECONDS:
                fetching.cancel()
        # Dask fetches for several futures at once, so giving up on one may cancel the others.
        if fetching.cancelled() and not future.cancelled():
            raise _Unfetched("its reply cannot be fetched from the worker")
        replies.put((future, fetching.result()))
    except BaseException as error:
        replies.put((future, error))


@dataclass
class Dispatcher:
    workers: Workers
    transaction: Callable[[], AbstractContextManager[None]]
    tick: Callable[[], None]  # called often
    _active: list[_Active] = field(default_factory=list)
    _flying: dict[Future, tuple[_Active, Task]] = field(default_factory=dict)
    _replies: "SimpleQueue[tuple[Future, object]]" = field(default_factory=SimpleQueue)
    # By resource, with None for the cores: the tasks in flight, and how many there may be.
    _load: Counter[str | None] = field(default_factory=Counter)
    _room: dict[str | None, int] = field(default_factory=dict)
    _cores: str | None = None  # the resource that keeps the other tasks off the GPUs' workers
    _missing: bool = False

    def run(self, plans: Iterable[Plan]) -> None:
        waiting, counted, received = iter(plans), -float("inf"), 0
        busy = self._room[None] = 1
        try:
            while True:
                if self.workers.started and time.monotonic() - counted > _CENSUS_SECONDS:
                    busy, counted = self._census(received), time.monotonic()
                    received = 0
                if not self._fill(waiting):
                    return
                self.tick()
                time.sleep(_GATHER_SECONDS if len(self._flying) >= busy > 1 else _POLL_SECONDS)
                if count := self._replies.qsize():
                    received += count
                    with self.transaction():
                        for _ in range(count):
                            self._receive(*self._replies.get())
        finally:
            for future in self._flying:
                future.release()

    def _census(self, received: int) -> int:
        """Set the room for tasks, and return how many keep every worker busy."""
        client = self.workers.client
        try:
            if client.status != "running":
                raise ConnectionError
            if scarce := self._scarce:
                threads = self._count_holders(scarce, list(resources(client).values()))
            else:
                threads = max(1, sum(client.nthreads().values()))
        except OSError:
            raise CosegdError("the connection to the scheduler was lost") from None
        # A second's worth more, so that quick tasks never leave a worker idle.
        self._room[None] = 2 * threads + min(received // _CENSUS_SECONDS, 16 * threads)
        return 2 * threads

    @property
    def _scarce(self) -> str | None:
        """The one resource that a job's stages may need."""
        return next((stage.resource for stage in self.workers.stages if stage.resource), None)

    def _count_holders(self, resource: str, workers: list[dict[str, float]]) -> int:
        """Returns the threads of the other workers."""
        holders = [each for each in workers if each.get(resource)]
        others = [each for each in workers if not each.get(resource)]
        threads = sum(min(int(each["threads"]), MOST_THREADS) for each in holders)
        self._room[resource] = 2 * max(1, threads)
        if others:  # otherwise they may only be restarting
            self._cores = CPU if all(each.get(CPU) for each in others) else None
        missed, self._missing = self._missing, not holders
        if self._missing and not missed:
            self.workers.say(f"Waiting for a worker with the resource {resource}")
        return max(1, sum(int(each["threads"]) for each in others or workers))

    def _has_room(self, resource: str | None) -> bool:
        return self._load[resource] < self._room.get(resource, 1)

    def _can_send(self, task: Task) -> bool:
        """A class is hashed ahead of its turn if a GPU would be idle until then."""
        ahead = task.stage == "hash" and self._scarce is not None and self._has_room(self._scarce)
        return self._has_room(task.resource) or (ahead and self._load[None] < 2 * self._room[None])

    def _fill(self, waiting: Iterator[Plan]) -> bool:
        """Older plans go first, so that results appear early and few classes are in memory."""
        for active in sorted(self._active, key=lambda each: not each.feeds_the_cores):
            self._feed(active)
        while len(self._active) < self._room[None] and self._needs_another_plan():
            if (plan := next(waiting, None)) is None:
                return bool(self._active)
            self._active.append(_Active(plan))
            self._feed(self._active[-1])
        return True

    def _needs_another_plan(self) -> bool:
        """Something would be idle. But one that is scarce is given only a few classes' lead."""
        held = sum(bool(active.held or active.following) for active in self._active)
        return any(map(self._has_room, self._room)) and held < 2 * len(self._room) - 1

    def _feed(self, active: _Active) -> None:
        for _ in range(len(active.following)):
            if self._can_send(following := active.following.popleft()):
                self._submit(active, following)
            else:
                active.following.append(following)
        if active.unsent is None and not (active.in_flight or active.following):
            error, active.error = active.error, None
            try:
                active.unsent = iter(active.plan.throw(error) if error else next(active.plan))
            except StopIteration:
                self._active.remove(active)
        while active.unsent and len(active.following) < self._room[None]:  # they may be large
            task, active.held = active.held or next(active.unsent, None), None
            if task is None:
                active.unsent = None
            elif self._can_send(task):
                self._submit(active, task)
            else:
                active.held = task
                return

    def _submit(self, active: _Active, task: Task) -> None:
        if not self.workers.started:
            self._census(0)
        client, resource = self.workers.client, task.resource or self._cores
        # As bytes, so that the scheduler neither walks the arguments nor imports the recipe.
        future = client.submit(
            perform,
            __version__,
            cloudpickle.dumps(task.work),
            task.lost_workers > 0,
            key=f"{task.stage}-{uuid.uuid4().hex}",
            resources={resource: SHARE} if resource else None,
        )
        self._flying[future] = active, task
        assert client.loop
        client.loop.add_callback(_fetch, future, self._replies)
        active.in_flight += 1
        self._load[task.resource] += 1

    def _receive(self, future: Future, reply: object) -> None:
        active, task = self._flying.pop(future)
        active.in_flight -= 1
        self._load[task.resource] -= 1
        cancelled = future.cancelled()  # releasing it cancels it too
        future.release()
        try:
            if isinstance(reply, Reply):
                task.record(result := reply.opened(task.stage))
                if task.then and not active.error:
                    active.following.extend(task.then(result))
            elif self.workers.client.status != "running":
                raise CosegdError("the connection to the scheduler was lost")
            elif isinstance(reply, KilledWorker) and task.lost_workers < _MOST_LOST_WORKERS:
                # The task may be innocent. Isolation tells, without costing another worker.
                task.lost_workers += 1
                self._submit(active, task)
            elif (cancelled or isinstance(reply, _Unfetched)) and task.unfetched < _MOST_UNFETCHED:
                task.unfetched += 1
                self._submit(active, task)
            else:
                raise CosegdError(f"{task.stage} failed: {reply}")
        except CosegdError as error:
            active.unsent, active.held, active.error = None, None, active.error or error
            active.following.clear()
