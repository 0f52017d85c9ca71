"""Scores over one image's patches, and the linear models that give them."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def scaled(scores: np.ndarray) -> np.ndarray:
    """0 at the mean of the lower of two clusters, and 1 near the top, even for a tiny object."""
    if np.ptp(scores) < 1e-5:
        return np.zeros_like(scores)
    cut = scores.mean()
    for _ in range(6):
        upper = scores > cut
        floor = scores[~upper].mean()
        cut = (floor + scores[upper].mean()) / 2
    above = np.sort(scores) - floor
    return (scores - floor) / max(above[-1 - len(above) // 100], 0.8 * above[-1])


def peak(scores: np.ndarray) -> float:
    return float(np.sort(scores)[-4:].mean())


def drawn_evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices, each as often as its weight asks, with no chance involved."""
    mass = np.cumsum(weights)
    return np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])


def regression(examples: Iterable[tuple[np.ndarray, np.ndarray]], penalty: float) -> np.ndarray:
    """Ridge regression from each image's tokens to its targets: slopes, then a free intercept."""
    count, totals = 0, list[Any]([0] * 4)
    for tokens, targets in examples:
        count += len(targets)
        sums = tokens.sum(axis=0), targets.sum(), tokens.T @ tokens, targets.astype("f4") @ tokens
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    mean, level, squares, moment = (total / max(1, count) for total in totals)
    gram = penalty * np.eye(len(mean)) - np.outer(mean, mean) + squares
    slope = np.linalg.solve(gram, moment - level * mean)
    return np.append(slope, level - slope @ mean).astype(np.float32)


def predicted(tokens: np.ndarray, model: np.ndarray) -> np.ndarray:
    return tokens @ model[:-1] + model[-1]
