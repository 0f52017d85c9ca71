"""Object masks from images that only have a class name."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cosegd.version import __version__ as __version__

# Both libraries read these once, when they are imported. Child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from cosegd.api.corrections import correct as correct
    from cosegd.api.corrections import undo as undo
    from cosegd.api.in_memory import cosegment as cosegment
    from cosegd.api.jobs import predict as predict
    from cosegd.api.jobs import run as run
    from cosegd.api.one_image import affinity as affinity
    from cosegd.api.one_image import segment as segment
    from cosegd.api.results import evaluate as evaluate
    from cosegd.api.results import open as open
    from cosegd.errors import CosegdError as CosegdError

# Loaded on first use, so that reading a store imports neither Dask nor onnxruntime.
_HOMES = {
    "CosegdError": "cosegd.errors",
    "affinity": "cosegd.api.one_image",
    "correct": "cosegd.api.corrections",
    "cosegment": "cosegd.api.in_memory",
    "evaluate": "cosegd.api.results",
    "open": "cosegd.api.results",
    "predict": "cosegd.api.jobs",
    "run": "cosegd.api.jobs",
    "segment": "cosegd.api.one_image",
    "undo": "cosegd.api.corrections",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cosegd' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
