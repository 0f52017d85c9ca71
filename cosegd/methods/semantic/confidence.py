"""How far to trust a mask: how little it depends on where the cuts are put."""

import numpy as np

from cosegd.methods.semantic.settings import SCORING


def confidence(coarse: np.ndarray, score: np.ndarray) -> float:
    """In 0..1. `coarse` is the patches' score in 0..1, and `score` the pixels' in -1..1.

    The first is unsteady where it is unclear what the object is, and the second where its edge is.
    """
    if not (score > 0).any():
        return 0
    edge = _stability(score, *SCORING.stable_final)
    return (_stability(coarse, *SCORING.stable_coarse) + 2 * edge) / 3


def _stability(values: np.ndarray, low: float, high: float) -> float:
    return float(np.count_nonzero(values > high) / (np.count_nonzero(values > low) or 1))
