"""Object masks from images that only have a class name."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Both libraries read these once, when they are imported. Child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from cosegd.api import run as run
    from cosegd.errors import CosegdError as CosegdError
    from cosegd.recipes.in_memory import cosegment as cosegment
    from cosegd.recipes.one_image import affinity as affinity
    from cosegd.recipes.one_image import segment as segment
    from cosegd.results import evaluate as evaluate
    from cosegd.results import open as open

# Loaded on first use, so that reading a store imports neither Dask nor onnxruntime.
_HOMES = {
    "CosegdError": "cosegd.errors",
    "affinity": "cosegd.recipes.one_image",
    "cosegment": "cosegd.recipes.in_memory",
    "evaluate": "cosegd.results",
    "open": "cosegd.results",
    "run": "cosegd.api",
    "segment": "cosegd.recipes.one_image",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cosegd' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
