"""How far to trust a mask: how little it depends on where the cuts are put."""

import numpy as np


def confidence(coarse: np.ndarray, score: np.ndarray) -> float:
    """In 0..1. `coarse` is the patches' score in 0..1, and `score` the pixels' in -1..1.

    The first is unsteady where it is unclear what the object is, and the second where its edge is.
    """
    if not (score > 0).any():
        return 0
    edge = _stability(score)
    return (_stability(2 * coarse - 1) + 2 * edge) / 3


def _stability(values: np.ndarray) -> float:
    """The area that is halfway to being sure, against that which is not halfway to the reverse."""
    return float(np.count_nonzero(values > 0.5) / (np.count_nonzero(values > -0.5) or 1))
