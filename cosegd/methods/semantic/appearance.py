"""Correct a score on patches by how this one image's object and background look.

A ViT's last layer lends the object's meaning to the background around it. Those patches still
have the background's mid-layer features and colour, which is how this halo is told from the object.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cosegd.methods.common.smoothing import enlarged, smooth_along_edges
from cosegd.methods.semantic.settings import SCORING

_BINS = SCORING.colour_bins
_MIDDLE_HALF = np.clip(2 * np.arange(256) - 128, 0, 255)  # photographs have no other a and b
_BIN_OF = (np.dstack([np.arange(256), _MIDDLE_HALF, _MIDDLE_HALF]) * _BINS // 256).astype(np.uint8)


def pixel_seed(
    score: np.ndarray, mid_features: np.ndarray, rgb: np.ndarray, cut: float
) -> np.ndarray:
    """y in -1..1 at the size of `rgb`, from a (rows, columns) score of about 0..1."""
    score = score.clip(0, 1).astype(np.float32)
    voted = score + SCORING.feature_share * (feature_vote(score, mid_features) - score)
    seed = enlarged(SCORING.slope * (voted - cut), rgb.shape)
    inside = np.clip(0.5 + SCORING.slope * (score - 0.5) / 2, 0, 1)
    seed += colour_vote(rgb, inside, SCORING.slope * SCORING.colour_weight)
    return seed.clip(-1, 1, out=seed)


def smoothed(seed: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return smooth_along_edges(seed, rgb, SCORING.smoothing, SCORING.edge)


def feature_vote(score: np.ndarray, mid_features: np.ndarray) -> np.ndarray:
    """For each patch, the mean score of the nearby patches that look like it."""
    weights = mid_features @ (mid_features.T / SCORING.feature_spread)
    weights -= _distances(score.shape, SCORING.halo)
    np.exp(weights, out=weights)
    np.fill_diagonal(weights, 1e-6)
    votes, total = np.array([score.ravel(), np.ones(score.size, np.float32)]) @ weights
    return (votes / total).reshape(score.shape)


@lru_cache(maxsize=4)
def _distances(grid: tuple[int, int], unit: float) -> np.ndarray:
    """Between all patches. They stop at 50, since smaller weights would be slow subnormals."""
    dy, dx = (np.arange(1 - side, side, dtype=np.float32) for side in grid)
    by_offset = np.minimum(np.hypot(dy[:, None], dx) / unit, 50)
    return sliding_window_view(by_offset, grid)[::-1, ::-1].reshape(grid[0] * grid[1], -1)


def colour_vote(rgb: np.ndarray, inside: np.ndarray, weight: float) -> np.ndarray:
    """From `weight` where a pixel's colour is the object's alone, to -`weight` for the reverse."""
    L, a, b = cv2.split(cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), _BIN_OF))
    bins = (L.astype(np.uint16) * _BINS + a) * _BINS + b
    sample = bins[::2, ::2]
    shares = enlarged(inside, sample.shape).ravel()
    figure, ground = (_density(sample.ravel(), weights) for weights in (shares, 1 - shares))
    return (weight * (figure - ground) / (figure + ground + 1e-5))[bins]


def _density(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins, weights, _BINS**3).astype(np.float32)
    return counts / (counts.sum() + 1e-9)
