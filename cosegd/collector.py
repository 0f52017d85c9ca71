"""Pausing the garbage collector while libraries load.

They make lasting objects, and searching those for garbage takes a fifth of their time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_START_SECONDS = 3


def pause_collection_at_start() -> None:
    """For a process of our own, whose imports are spread over its first moments."""
    gc.disable()
    timer = threading.Timer(_START_SECONDS, gc.enable)
    timer.daemon = True
    timer.start()


@contextmanager
def collection_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
