"""Run plans on a cluster, with a bounded number of tasks in flight.

A plan is a generator. It yields the tasks of one stage, and resumes when all are recorded. If one
fails, the rest of the stage is dropped and the error is raised inside the plan.
"""

import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, as_completed

from cosegd.engine.task_wrapper import Reply, perform
from cosegd.errors import CosegdError
from cosegd.version import __version__

_POLL_SECONDS = 0.01
# While every worker has a task waiting, results collect for this long and share one commit.
_GATHER_SECONDS = 0.1
_CENSUS_SECONDS = 2
_MOST_LOST_WORKERS = 25


@dataclass
class Task:
    stage: str  # what the dashboard shows
    work: Callable[[bool], Any]  # runs on a worker; the argument asks for isolation
    record: Callable[[Any], None]  # runs on the driver, in a transaction
    lost_workers: int = 0


Plan = Generator[Iterable[Task], None, None]


@dataclass(eq=False)
class _Active:
    plan: Plan
    unsent: Iterator[Task] | None = None
    in_flight: int = 0
    error: Exception | None = None


@dataclass
class Dispatcher:
    client: Client
    transaction: Callable[[], AbstractContextManager[None]]
    tick: Callable[[], None]  # called often
    _active: list[_Active] = field(default_factory=list)
    _flying: dict[Future, tuple[_Active, Task]] = field(default_factory=dict)

    def run(self, plans: Iterable[Plan]) -> None:
        self._completed = as_completed(loop=self.client.loop, with_results=True, raise_errors=False)
        waiting, counted, threads = iter(plans), -float("inf"), 0
        received = reserve = 0
        try:
            while True:
                if time.monotonic() - counted > _CENSUS_SECONDS:
                    threads, counted = max(self._count_threads(), 1), time.monotonic()
                    # A second's worth more, so that quick tasks never leave a worker idle.
                    reserve, received = min(received // _CENSUS_SECONDS, 16 * threads), 0
                busy = 2 * threads
                self._fill(waiting, room=busy + reserve)
                if not self._active:
                    return
                self.tick()
                time.sleep(_GATHER_SECONDS if len(self._flying) >= busy else _POLL_SECONDS)
                if finished := self._completed.next_batch(block=False):
                    received += len(finished)
                    with self.transaction():
                        for future, result in finished:
                            self._receive(future, result)
        finally:
            for future in self._flying:
                future.release()

    def _count_threads(self) -> int:
        try:
            if self.client.status == "running":
                return sum(self.client.nthreads().values())
        except OSError:
            pass
        raise CosegdError("the connection to the scheduler was lost")

    def _fill(self, waiting: Iterator[Plan], room: int) -> None:
        """Older plans go first, so that results appear early and few classes are in memory."""
        for active in list(self._active):
            self._feed(active, room)
        while max(len(self._flying), len(self._active)) < room and (plan := next(waiting, None)):
            self._active.append(_Active(plan))
            self._feed(self._active[-1], room)

    def _feed(self, active: _Active, room: int) -> None:
        if active.unsent is None and not active.in_flight:
            error, active.error = active.error, None
            try:
                active.unsent = iter(active.plan.throw(error) if error else next(active.plan))
            except StopIteration:
                self._active.remove(active)
        while active.unsent and len(self._flying) < room:
            if task := next(active.unsent, None):
                self._submit(active, task)
            else:
                active.unsent = None

    def _submit(self, active: _Active, task: Task) -> None:
        # As bytes, so that the scheduler neither walks the arguments nor imports the recipe.
        future = self.client.submit(
            perform,
            __version__,
            cloudpickle.dumps(task.work),
            task.lost_workers > 0,
            key=f"{task.stage}-{uuid.uuid4().hex}",
        )
        self._flying[future] = active, task
        self._completed.add(future)
        active.in_flight += 1

    def _receive(self, future: Future, result: Any) -> None:
        active, task = self._flying.pop(future)
        active.in_flight -= 1
        future.release()
        error: Exception | None
        if isinstance(result, Reply):
            if error := result.error:
                error.add_note(f"{task.stage} on worker {result.worker}")
            else:
                try:
                    task.record(result.value)
                except CosegdError as raised:
                    error = raised
        elif not isinstance(result, tuple):
            error = CosegdError("the connection to the scheduler was lost")
        elif isinstance(result[1], KilledWorker) and task.lost_workers < _MOST_LOST_WORKERS:
            # The task may be innocent. Isolation tells, without costing another worker.
            task.lost_workers += 1
            self._submit(active, task)
            return
        else:
            error = CosegdError(f"{task.stage} failed: {result[1]}")
        if error:
            active.unsent, active.error = None, active.error or error
