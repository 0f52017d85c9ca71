"""Work spread over every core, with its results in order."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

import loky
import psutil

from cosegd.errors import CosegdError
from cosegd.store.index import Index

_Item = TypeVar("_Item")
_Made = TypeVar("_Made")

ALONE_SECONDS = 0.3  # shorter work is over before another process could start
_CHUNK_SECONDS = 0.08  # long enough to pay for the trip to a worker
_MOST_IN_A_CHUNK = 128
_QUEUED = 3  # chunks for each worker
_OWN_CHUNKS = 16  # whose results this process may hold while it waits for an earlier one
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_WORKER_BYTES = 1 << 30


class Workers:
    """Up to `most` processes, this one among them: by default, one for each core.

    The others start when work turns out to be long, and stay until `close`. They are loky's, which
    never import the caller's script, so that needs no `__main__` guard.
    """

    def __init__(self, most: int | None = None) -> None:
        self._others = _processes(most) - 1
        self._pool: loky.ProcessPoolExecutor | None = None

    def map(self, function: Callable[[_Item], _Made], items: Iterable[_Item]) -> Iterator[_Made]:
        """The function, the items and the results must pickle. Items are drawn as needed."""
        remaining, started = iter(items), time.monotonic()
        for done, item in enumerate(remaining, 1):
            yield function(item)
            seconds = time.monotonic() - started
            if self._others and not self._pool and seconds >= ALONE_SECONDS:
                self._start(function, item)
            if self._pool and seconds >= min(ALONE_SECONDS, _CHUNK_SECONDS) and self._are_ready():
                size = math.ceil(min(_CHUNK_SECONDS * done / max(seconds, 1e-9), _MOST_IN_A_CHUNK))
                break
        else:
            return
        chunks = iter(lambda: list(islice(remaining, size)), [])
        try:
            yield from _shared(function, chunks, self._pool, _QUEUED * self._others)
        except BrokenExecutor:
            raise CosegdError(
                "a worker process died, perhaps for lack of memory: try again with fewer --workers"
            ) from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def _start(self, *examples: object) -> None:
        self._pool = loky.ProcessPoolExecutor(
            self._others,
            job_reducers={Index: lambda index: (_index, (index.folder,))},
            initializer=_begin,
            initargs=(os.getpid(), *examples),
            env=_ONE_THREAD,
        )
        self._first_task = self._pool.submit(int)

    def _are_ready(self) -> bool:
        return bool(self._first_task.done())


def spread(
    function: Callable[[_Item], _Made], items: Iterable[_Item], workers: int | None = None
) -> Generator[_Made]:
    """One `Workers.map`, with workers of its own."""
    with closing(Workers(workers)) as team:
        yield from team.map(function, items)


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
    return workers or min(loky.cpu_count(), 1 + psutil.virtual_memory().available // _WORKER_BYTES)


@cache
def _index(folder: Path) -> Index:
    """A worker opens a store once, and not for each chunk."""
    return Index(folder)


def _begin(parent: int, *examples: object) -> None:
    """Unpickling the `examples` imports what the work needs, before anyone waits for it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would wait for ever to hand over its results."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _each(function: Callable[[_Item], _Made], chunk: list[_Item]) -> list[_Made]:
    return [function(item) for item in chunk]
