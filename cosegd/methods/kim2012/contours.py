"""A contour map from brightness, colour and texture gradients, with no trained weights.

It follows the local part of gPb (Arbeláez et al. 2009): a contour is where the histograms on
the two sides of a pixel differ.
"""

import cv2
import numpy as np

from cosegd.methods.kim2012.codebooks import learn_codebook, nearest_words
from cosegd.methods.kim2012.settings import Contours


def to_lab(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def contour_map(lab: np.ndarray, settings: Contours) -> np.ndarray:
    """(rows, columns) in 0..1: the mean over cues and scales of the strongest oriented gradient."""
    cues = [_soft_bins(lab[..., c], *limits, settings) for c, limits in enumerate(settings.ranges)]
    cues.append(np.eye(settings.bins, dtype=np.float32)[textons(lab[..., 0], settings)])
    return _summed_over_scales(cues, settings.scales, settings) / settings.scales


def oriented_gradients(bins: np.ndarray, settings: Contours) -> np.ndarray:
    """(orientations, rows, columns): the squared Hellinger distance between a pixel's two sides.

    `bins` is each pixel's own histogram. Orientation 0 compares left with right.
    """
    (rows, columns), reach = bins.shape[:2], settings.reach
    margin = [(reach, reach), (reach, reach), (0, 0)]
    roots = np.pad(np.sqrt(_blurred(bins, settings.window)), margin, "symmetric")

    def side(down: int, right: int) -> np.ndarray:
        return roots[reach + down :, reach + right :][:rows, :columns]

    angles = np.arange(settings.orientations) * np.pi / settings.orientations
    steps = [(round(reach * np.sin(angle)), round(reach * np.cos(angle))) for angle in angles]
    overlaps = [np.einsum("ijk,ijk->ij", side(y, x), side(-y, -x)) for y, x in steps]
    return np.maximum(1 - np.array(overlaps), 0)


def textons(brightness: np.ndarray, settings: Contours) -> np.ndarray:
    """Each pixel's cluster, among this image's responses to edge and bar filters of two sizes."""
    responses = []
    for scale in settings.texton_scales:
        smooth = _blurred(brightness, scale)
        responses += [cv2.Sobel(smooth, -1, x, y) * scale / 8 for x, y in ((1, 0), (0, 1))]
        responses += [
            cv2.Sobel(smooth, -1, x, y) * scale**2 / 4 for x, y in ((2, 0), (1, 1), (0, 2))
        ]
    # Rounding keeps the last bit of a flat area from passing for a texture.
    vectors = np.stack(responses, axis=-1).reshape(brightness.size, -1).round(2)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-6
    vectors *= np.log1p(lengths) / lengths  # or strong edges would take every cluster
    words = learn_codebook(
        vectors[:: settings.texton_stride], settings.bins, settings.texton_rounds
    )
    return nearest_words(vectors, words).reshape(brightness.shape)


def _summed_over_scales(cues: list[np.ndarray], scales: int, settings: Contours) -> np.ndarray:
    strongest = np.array([oriented_gradients(cue, settings).max(axis=0) for cue in cues])
    weights = np.array(settings.cue_weights, np.float32) / sum(settings.cue_weights)
    total = (weights[:, None, None] * strongest).sum(axis=0)
    if scales > 1:
        coarser = _summed_over_scales([cv2.pyrDown(cue) for cue in cues], scales - 1, settings)
        total += cv2.pyrUp(coarser, dstsize=total.shape[::-1])
    return total


def _soft_bins(values: np.ndarray, low: float, high: float, settings: Contours) -> np.ndarray:
    """Hard bins would draw a contour wherever smooth shading crosses from one to the next."""
    distances = np.linspace(0, settings.bins - 1, 256)[:, None] - np.arange(settings.bins)
    shares = np.exp(-0.5 * (distances / settings.bin_spread) ** 2).astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares[np.clip((values - low) * (255 / (high - low)), 0, 255).astype(np.uint8)]


def _blurred(values: np.ndarray, scale: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), scale, borderType=cv2.BORDER_REFLECT)
