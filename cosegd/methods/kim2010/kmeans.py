"""Weighted k-means. scikit-learn's takes longer to set up than these problems take to solve."""

import numpy as np

from cosegd.methods.common.compiled import compiled
from cosegd.methods.kim2010.settings import Clustering


def centres_of(points: np.ndarray, weights: np.ndarray, k: int, settings: Clustering) -> np.ndarray:
    """The best of a few seeded starts by greedy k-means++."""
    draws = np.random.default_rng(0).random((settings.starts, k, settings.candidates))
    across = np.ascontiguousarray(points.T)
    starts = [points[_spread(across, weights, draw)] for draw in draws]
    fits = [_lloyd(across, weights, start, settings.most_rounds) for start in starts]
    return min(fits, key=lambda fit: fit[2])[1]


def cluster(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, most_rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's label, and the centres, from a start. No cluster is left empty."""
    return _lloyd(np.ascontiguousarray(points.T), weights, centres, most_rounds)[:2]


@compiled()
def _squared_distances(across: np.ndarray, point: np.ndarray) -> np.ndarray:
    """`across` has a column a point, so that the inner loop runs in vector registers."""
    total = np.zeros(across.shape[1], np.float32)
    for axis in range(across.shape[0]):
        value = point[axis]
        for i in range(across.shape[1]):
            gap = across[axis, i] - value
            total[i] += gap * gap
    return total


@compiled()
def _spread(across: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Which points to start from: each is the best of a few drawn by weighted squared distance."""
    chosen = np.zeros(len(draws), np.int64)
    gaps = np.full(len(weights), np.float32(4))  # the most between unit vectors
    for centre in range(len(draws)):
        total, least, best = 0.0, np.inf, gaps
        for i in range(len(gaps)):
            total += weights[i] * gaps[i]
        for draw in draws[centre, : draws.shape[1] if centre else 1]:
            point, left = 0, draw * total - weights[0] * gaps[0]
            while left > 0 and point < len(gaps) - 1:
                point += 1
                left -= weights[point] * gaps[point]
            trial, cost = _squared_distances(across, across[:, point].copy()), 0.0
            for i in range(len(gaps)):
                trial[i] = min(trial[i], gaps[i])
                cost += weights[i] * trial[i]
            if cost < least:
                least, best, chosen[centre] = cost, trial, point
        gaps = best
    return chosen


@compiled()
def _assign(across: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An empty cluster takes the farthest point that its own cluster can spare."""
    labels, gaps = np.zeros(across.shape[1], np.int32), _squared_distances(across, centres[0])
    for label in range(1, len(centres)):
        trial = _squared_distances(across, centres[label])
        for i in range(len(gaps)):
            labels[i] = label if trial[i] < gaps[i] else labels[i]
            gaps[i] = min(trial[i], gaps[i])
    sizes = np.zeros(len(centres), np.int64)
    for i in range(len(labels)):
        sizes[labels[i]] += 1
    for label in range(len(centres)):
        if sizes[label] == 0:
            farthest = -1
            for i in range(len(gaps)):
                if sizes[labels[i]] > 1 and (farthest < 0 or gaps[i] > gaps[farthest]):
                    farthest = i
            sizes[labels[farthest]] -= 1
            labels[farthest], sizes[label] = label, 1
    return labels, gaps


@compiled()
def _lloyd(
    across: np.ndarray, weights: np.ndarray, centres: np.ndarray, most_rounds: int
) -> tuple[np.ndarray, np.ndarray, float]:
    centres, before = centres.copy(), np.inf
    for _ in range(most_rounds):
        labels, gaps = _assign(across, centres)
        sums, masses, cost = np.zeros(centres.shape), np.zeros(len(centres)), 0.0
        for i in range(len(labels)):
            masses[labels[i]] += weights[i]
            cost += weights[i] * gaps[i]
            for axis in range(len(across)):
                sums[labels[i], axis] += weights[i] * across[axis, i]
        for label in range(len(centres)):
            for axis in range(len(across)):
                centres[label, axis] = sums[label, axis] / masses[label]
        if cost >= before * (1 - 1e-4):
            break
        before = cost
    return labels, centres, cost
