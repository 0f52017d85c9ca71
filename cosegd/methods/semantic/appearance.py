"""Correct a score on patches by how this one image's object and background look.

A ViT's last layer lends the object's meaning to the background around it. Those patches still
have the background's texture and colour, which is how this halo is told from the object.
"""

import cv2
import numpy as np

from cosegd.methods.common.smoothing import enlarged

_TEXTURE_SPREAD = 0.25  # of the cosine
_BINS = (16, 32, 32)  # of L, a and b
_BIN_OF = np.stack(
    [np.arange(256) // 16, *[np.clip((np.arange(256) - 64) // 4, 0, 31)] * 2], axis=1
).astype(np.uint8)[None]
_ACROSS_LIGHTNESS = np.exp(-((np.arange(16)[:, None] - np.arange(16)) ** 2) / 0.72, dtype="f4")
_SLOPE = 4  # a seed is sure a quarter away from the cut


def pixel_seed(
    score: np.ndarray,
    textures: np.ndarray,
    rgb: np.ndarray,
    *,
    cut: float,
    texture_share: float,
    colour_share: float,
    ridge_share: float = 0,
) -> np.ndarray:
    """y in -1..1 at the size of `rgb`, from a (rows, columns) score of about 0..1."""
    score = score.clip(0, 1).astype(np.float32)
    voted = score + texture_share * (texture_vote(score, textures) - score)
    voted += ridge_share * score * ridges(score, 3)  # a thin part is always outvoted
    seed = enlarged(_SLOPE * (voted - cut), rgb.shape)
    seed += colour_vote(rgb, np.clip(2.5 * (score - 0.3), 0, 1), _SLOPE * colour_share)
    return seed.clip(-1, 1, out=seed)


def texture_vote(score: np.ndarray, textures: np.ndarray) -> np.ndarray:
    """For each patch, the mean score of the others that look like it."""
    likeness = textures @ (textures.T / _TEXTURE_SPREAD)
    np.exp(likeness, out=likeness)
    np.fill_diagonal(likeness, 1e-6)
    return (likeness @ score.ravel() / likeness.sum(axis=1)).reshape(score.shape)


def colour_vote(rgb: np.ndarray, inside: np.ndarray, weight: float) -> np.ndarray:
    """From `weight` where a pixel's colour is the object's alone, to -`weight` for the reverse."""
    L, a, b = cv2.split(cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), _BIN_OF))
    bins = (L.astype(np.uint16) * _BINS[1] + a) * _BINS[2] + b
    sample = bins[::2, ::2]
    shares = enlarged(inside, sample.shape).ravel()
    figure, ground = (_density(sample.ravel(), weights) for weights in (shares, 1 - shares))
    return (weight * (figure - ground) / (figure + ground + 1e-5))[bins]


def ridges(score: np.ndarray, width: int) -> np.ndarray:
    """How far the score stands above its surroundings, where that is under `width` patches wide."""
    return cv2.morphologyEx(score, cv2.MORPH_TOPHAT, np.ones((width, width), np.uint8))


def _density(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins, weights, np.prod(_BINS)).astype(np.float32)
    across_hue = cv2.GaussianBlur(counts.reshape(-1, _BINS[2]), (3, 3), 0.6)
    smooth = (_ACROSS_LIGHTNESS @ across_hue.reshape(_BINS[0], -1)).ravel()
    return smooth / (smooth.sum() + 1e-9)
