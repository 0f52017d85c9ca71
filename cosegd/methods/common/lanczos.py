"""Eigenvectors that are the same on every run."""

import inspect
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

# From SciPy 1.17 a restart draws from `rng`. Before, it drew from ARPACK's own fixed sequence.
_SEED = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}


def seeded_eigsh(
    operator: LinearOperator, count: int, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    start = np.random.default_rng(0).uniform(-1, 1, operator.shape[0])
    return eigsh(operator, count, v0=start, **_SEED, **options)
