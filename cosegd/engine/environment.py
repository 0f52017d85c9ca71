"""What a run records of its machine, since masks repeat only on like processors and libraries."""

import platform
from contextlib import suppress
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from cosegd.version import __version__

_DISTRIBUTIONS = (
    "numba",
    "numpy",
    "pillow",
    "scikit-image",
    "scikit-learn",
    "scipy",
    "torch",
    "transformers",
)
# Wheels of several names install these, over each other, so only the module knows which is in use.
_MODULES = {"opencv": "cv2", "onnxruntime": "onnxruntime"}


def environment() -> dict[str, Any]:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    features = [*extensions.get("baseline", []), *extensions.get("found", [])]
    versions = {"cosegd": __version__, "python": platform.python_version()}
    versions |= {name: import_module(module).__version__ for name, module in _MODULES.items()}
    for name in _DISTRIBUTIONS:
        with suppress(PackageNotFoundError):  # an extra, or a fork under another name
            versions[name] = version(name)
    return {"processor": " ".join([platform.machine(), *features]), "versions": versions}
