"""What a class's images have in common, learnt from their patches alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from cosegd.regions.patches import unit


def fit(tokens: Sequence[np.ndarray], attention: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    salient = np.mean([unit(a @ t) for t, a in zip(tokens, attention, strict=True)], axis=0)
    contrast = salient - np.mean([t.mean(axis=0) for t in tokens], axis=0)
    gram, moment = 1e-3 * len(tokens) * np.eye(len(contrast)), np.zeros(len(contrast))
    for t in tokens:
        s = scaled(t @ contrast)
        sure = t[(s > 0.8) | (s < 0.3)]
        gram += sure.T @ sure / len(t)
        moment += t[s > 0.8].sum(axis=0) / len(t)
    return {"contrast": contrast, "ridge": np.linalg.solve(gram, moment).astype(np.float32)}


def score(tokens: np.ndarray, model: Mapping[str, np.ndarray]) -> np.ndarray:
    return (scaled(tokens @ model["contrast"]) + scaled(tokens @ model["ridge"])) / 2


def scaled(scores: np.ndarray) -> np.ndarray:
    """0 at the mean of the lower of two clusters, and 1 near the top of the upper."""
    cut = (scores.min() + scores.max()) / 2
    if np.ptp(scores) < 1e-6:
        return np.zeros_like(scores)
    for _ in range(10):
        low, high = scores[scores <= cut], scores[scores > cut]
        cut = (low.mean() + high.mean()) / 2
    return (scores - low.mean()) / (np.quantile(high, 0.95) - low.mean())
