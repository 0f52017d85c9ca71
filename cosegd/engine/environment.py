"""What a run records of its machine, since masks repeat only on like processors and libraries."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from cosegd.version import __version__

_LIBRARIES = (
    "mahotas",
    "numba",
    "numpy",
    "onnxruntime",
    "opencv-contrib-python-headless",
    "pillow",
    "scikit-image",
    "scikit-learn",
    "scipy",
)


def environment() -> dict[str, Any]:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    features = [*extensions.get("baseline", []), *extensions.get("found", [])]
    return {
        "processor": " ".join([platform.machine(), *features]),
        "versions": {
            "cosegd": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    }
