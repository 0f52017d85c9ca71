"""One pass of the backbone over one picture."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from math import sqrt
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cosegd.errors import CosegdError
from cosegd.image.picture import Picture
from cosegd.models.delivery import locate

# What is rounded: nothing, the linear layers, or those and attention's queries and keys.
Precision = Literal["float32", "int8-linear", "int8"]
PATCH = 14
_MEAN = np.tile(np.array([0.485, 0.456, 0.406], np.float32) * 255, PATCH * PATCH)
_SPREAD = np.tile(np.array([0.229, 0.224, 0.225], np.float32) * 255, PATCH * PATCH)
_OPENING = threading.Lock()
_MOST_THREADS = 8
_threads = ContextVar("threads", default=1)


@dataclass(frozen=True)
class Tokens:
    patches: np.ndarray  # (rows, columns, width), after the final norm
    middle: np.ndarray  # the same after half of the layers, where a patch still describes itself
    whole: np.ndarray  # (width,), the class token
    attention: np.ndarray  # (heads, rows, columns), the class token's in the last layer


def grid_for(shape: tuple[int, int], count: int) -> tuple[int, int]:
    """About `count` patches at the image's own aspect ratio, however extreme that is."""
    short = max(1, round(sqrt(count * min(shape) / max(shape))))
    long = max(short, round(count / short))
    return (short, long) if shape[0] <= shape[1] else (long, short)


def tokens_of(graph: Path, picture: Picture, count: int) -> Tokens:
    rows, columns = grid_for(picture.shape, count)
    return forward(graph, picture.resized(rows * PATCH, columns * PATCH))


def forward(graph: Path, rgb: np.ndarray) -> Tokens:
    """`rgb` is whole patches. It runs alone, because int8 scales depend on the whole batch."""
    rows, columns = rgb.shape[0] // PATCH, rgb.shape[1] // PATCH
    patches = rgb.reshape(rows, PATCH, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
    with _OPENING:
        session = _session(graph, _threads.get())
    tokens, middle, attention = session.run(None, {"patches": (patches - _MEAN) / _SPREAD})
    count = rows * columns
    return Tokens(
        tokens[-count:].reshape(rows, columns, -1),
        middle[-count:].reshape(rows, columns, -1),
        tokens[0],
        attention[:, -count:].reshape(-1, rows, columns),
    )


@contextmanager
def on_several_cores() -> Iterator[None]:
    """For a caller that waits for one image, unless it shares out the cores itself."""
    from loky import cpu_count

    alone = threading.current_thread() is threading.main_thread()
    alone &= multiprocessing.parent_process() is None
    before = _threads.set(min(cpu_count(), _MOST_THREADS) if alone else 1)
    try:
        yield
    finally:
        _threads.reset(before)


@lru_cache(maxsize=4)
def _session(graph: Path, threads: int) -> Any:
    """Threads share out rows and heads, never a sum, so their number changes no bit."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between images
    options.enable_mem_pattern = False  # it would keep a plan for every aspect ratio
    file = locate(graph)
    if not file.exists():
        raise CosegdError(f"the model {file} is gone; the same command makes it again")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


if hasattr(os, "register_at_fork"):  # a child would wait for threads that it does not have
    os.register_at_fork(before=_session.cache_clear)
