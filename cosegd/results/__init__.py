"""Queries, exports, metrics and the report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cosegd.results.client import Results as Results
    from cosegd.results.client import evaluate as evaluate
    from cosegd.results.client import open as open
    from cosegd.results.result import Result as Result
    from cosegd.results.selection import Selection as Selection

# Loaded on first use, so that `cosegd status` imports no numpy.
_HOMES = {
    "evaluate": "client",
    "open": "client",
    "Results": "client",
    "Result": "result",
    "Selection": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
