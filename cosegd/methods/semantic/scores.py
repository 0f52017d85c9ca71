"""Scores over one image's patches, and the linear models that give them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.settings import SCORING


def scaled(scores: np.ndarray) -> np.ndarray:
    """0 at the mean of the lower of two clusters, and 1 at the peak."""
    if np.ptp(scores) <= 1e-5 * np.abs(scores).max():
        return np.zeros_like(scores)
    ordered = np.sort(scores)
    sums, counts = np.cumsum(ordered, dtype=float), np.arange(1, len(scores))
    lower, upper = sums[:-1] / counts, (sums[-1] - sums[:-1]) / counts[::-1]
    floor = float(lower[np.argmax(counts * counts[::-1] * (upper - lower) ** 2)])  # Otsu's split
    return (scores - floor) / (peak(scores) - floor)


def focused(score: np.ndarray) -> np.ndarray:
    """Weights that keep the best patches of a scaled score, and are nowhere 0."""
    return score.clip(0, 1) ** SCORING.focus + 1e-9


def peak(scores: np.ndarray) -> float:
    return float(peaks(scores))


def peaks(scores: np.ndarray) -> np.ndarray:
    """The mean of each row's few best."""
    return np.sort(scores)[..., -SCORING.peak :].mean(axis=-1)


def drawn_evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` indices, each as often as its weight asks, with no chance involved."""
    mass = np.cumsum(weights)
    return np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])


def best_matches(images: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """(images, tokens): each token's best cosine in each of (images, patches, width) tokens."""
    cosines = images.reshape(-1, images.shape[2]) @ tokens.T
    return cosines.reshape(*images.shape[:2], -1).max(axis=1)


class Moments(NamedTuple):
    """Weighted sums over tokens t, each with a 1 appended, and their targets y."""

    squares: np.ndarray  # of t t'
    products: np.ndarray  # of y t

    @property
    def weight(self) -> float:
        return float(self.squares[-1, -1])

    def plus(self, other: "Moments") -> "Moments":
        """With others that weigh as much as these, in all."""
        scale = self.weight / other.weight if other.weight else 0
        return Moments(self.squares + scale * other.squares, self.products + scale * other.products)


def moments(
    images: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray | float]], width: int
) -> Moments:
    """From each image's tokens, their targets, and their weight or weights."""
    squares, products = np.zeros((width + 1,) * 2, np.float32), np.zeros(width + 1, np.float32)
    for tokens, targets, weights in images:
        rows = np.empty((len(tokens), width + 1), np.float32)
        rows[:, -1] = np.sqrt(weights)
        np.multiply(tokens, rows[:, -1:], out=rows[:, :-1])
        squares += rows.T @ rows
        products += (rows[:, -1] * targets).astype(np.float32) @ rows
    return Moments(squares, products)


def regression(sums: Moments, penalty: float) -> np.ndarray:
    """Ridge regression: slopes, then an intercept that is all but free."""
    penalties = np.append(np.full(len(sums.products) - 1, penalty), 1e-6) * max(1, sums.weight)
    return np.linalg.solve(sums.squares + np.diag(penalties), sums.products).astype(np.float32)
