"""Work spread over every core, with its results in order."""

import math
import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from itertools import islice
from typing import TypeVar

import loky
import psutil

from cosegd.errors import CosegdError

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")

ALONE_SECONDS = 0.3  # shorter work is over before another process could start
_CHUNK_SECONDS = 0.05  # long enough to pay for the trip to a worker
_MOST_IN_A_CHUNK = 64
_QUEUED = 3  # chunks for each worker
_OWN_CHUNKS = 16  # whose results this process may hold while it waits for an earlier one
_WORKER_BYTES = 1 << 30
_IDLE_SECONDS = 10  # then a worker ends, so that none outlives a killed parent for long


def spread(
    function: Callable[[_Item], _Made], items: Iterable[_Item], workers: int | None = None
) -> Generator[_Made]:
    """`map` in up to `workers` processes, this one among them: by default, one for each core.

    The function, the items and the results must pickle. Items are drawn as they are needed.
    loky's processes never import the caller's script, which so needs no `__main__` guard.
    """
    count, remaining = _processes(workers), iter(items)
    started, done = time.monotonic(), 0
    for item in remaining:
        yield function(item)
        done += 1
        if count > 1 and time.monotonic() - started >= ALONE_SECONDS:
            break
    else:
        return
    pool = loky.ProcessPoolExecutor(
        count - 1, timeout=_IDLE_SECONDS, initializer=_begin, initargs=(function, item)
    )
    try:
        first_task = pool.submit(int)
        while not _has_started(first_task):
            if not (chunk := list(islice(remaining, 1))):
                return
            yield function(chunk[0])
            done += 1
        size = min(_CHUNK_SECONDS * done / max(time.monotonic() - started, 1e-9), _MOST_IN_A_CHUNK)
        chunks = iter(lambda: list(islice(remaining, math.ceil(size))), [])
        yield from _shared(function, chunks, pool, _QUEUED * (count - 1))
    except BrokenExecutor:
        raise CosegdError(
            "a worker process died, perhaps for lack of memory: try again with fewer --workers"
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _shared(
    function: Callable[[_Item], _Made],
    chunks: Iterator[list[_Item]],
    pool: loky.ProcessPoolExecutor,
    most_queued: int,
) -> Iterator[_Made]:
    """The workers' queue is kept full, and this process takes a chunk whenever it would wait."""
    waiting: deque[Future[list[_Made]] | list[_Made]] = deque()
    while True:
        queued = sum(not isinstance(each, list) and not each.done() for each in waiting)
        room = len(waiting) < most_queued + _OWN_CHUNKS
        ready = bool(waiting) and (isinstance(waiting[0], list) or waiting[0].done())
        if room and queued < most_queued and (chunk := next(chunks, None)):
            waiting.append(pool.submit(_each, function, chunk))
        elif room and not ready and (chunk := next(chunks, None)):
            waiting.append(_each(function, chunk))
        elif waiting:
            first = waiting.popleft()
            yield from first if isinstance(first, list) else first.result()
        else:
            return


def _processes(workers: int | None) -> int:
    if multiprocessing.current_process().daemon:  # such as a DataLoader's: it may have no children
        return 1
    return workers or min(loky.cpu_count(), psutil.virtual_memory().available // _WORKER_BYTES)


def _has_started(first_task: Future[int]) -> bool:
    return first_task.done()


def _begin(*examples: object) -> None:
    """Unpickling the `examples` imports what the work needs, before anyone waits for it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _each(function: Callable[[_Item], _Made], chunk: list[_Item]) -> list[_Made]:
    return [function(item) for item in chunk]
