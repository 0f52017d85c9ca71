"""How this package's loops are compiled."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any


class Kernel:
    """A function that numba compiles at its first call, from Python or from another kernel.

    Until then numba is not imported, which spares the driver 0.4 s and 100 MB. The machine code
    is cached beside the source, or else in the user's cache folder.
    """

    def __init__(self, function: Callable[..., Any], reorder_sums: bool) -> None:
        self._function = function
        self._fastmath = {"reassoc"} if reorder_sums else False

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        import numba
        from llvmlite import binding
        from numba.extending import typeof_impl

        typeof_impl.register(Kernel, lambda kernel, _: numba.typeof(kernel._dispatcher))
        # numba takes no lock on its cache, so workers that compile at once could pair one's index
        # with another's code. It names the files after the function: let only equals share a name.
        build = numba.__version__, binding.get_host_cpu_features().flatten()
        source = Path(inspect.getfile(self._function)).read_bytes()
        digest = hashlib.sha256(f"{build} {binding.get_host_cpu_name()}".encode() + source)
        self._function.__qualname__ = f"{self._function.__name__}_{digest.hexdigest()[:8]}"
        jit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=self._fastmath)
        try:
            return jit(cache=True)(self._function)
        except RuntimeError:  # neither folder can be written, so each process compiles
            return jit()(self._function)


def compiled(*, reorder_sums: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    """Decorate a loop over arrays. `reorder_sums` lets it add up in vector registers."""
    return partial(Kernel, reorder_sums=reorder_sums)
