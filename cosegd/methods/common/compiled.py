"""How this package's loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def compiled(*, reorder_sums: bool = False) -> Callable[[Kernel], Kernel]:
    """numba caches the machine code beside the source, or else in the user's cache folder.

    `reorder_sums` lets it add up in vector registers.
    """
    fastmath = {"reassoc"} if reorder_sums else False
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}

    def decorate(function: Kernel) -> Kernel:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # neither folder can be written, so each process compiles
            return numba.njit(**options)(function)

    return decorate
