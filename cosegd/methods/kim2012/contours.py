"""A contour map from brightness, colour and texture gradients, with no trained weights.

It follows the local part of gPb (Arbeláez et al. 2009): a contour is where the histograms on
the two sides of a pixel differ.
"""

import cv2
import numpy as np

from cosegd.methods.kim2012.codebooks import learn_codebook, nearest_words

_SCALES = 3  # each twice the last
_ORIENTATIONS = 8
_REACH = 3  # pixels from the centre to each side's window
_WINDOW = 1.5  # that window's standard deviation
_BINS = 16
_RANGES = ((0, 100), (-40, 60), (-50, 70))  # of L, a and b; rarer colours join the end bins
_CUE_WEIGHTS = np.array([2, 2, 2, 1], np.float32) / 7  # of L, a, b and texture
_TEXTON_STRIDE = 17  # textons are learnt from every 17th pixel


def to_lab(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def contour_map(lab: np.ndarray) -> np.ndarray:
    """(rows, columns) in 0..1: the mean over cues and scales of the strongest oriented gradient."""
    cues = [_soft_bins(lab[..., channel], *limits) for channel, limits in enumerate(_RANGES)]
    cues.append(np.eye(_BINS, dtype=np.float32)[textons(lab[..., 0])])
    return _summed_over_scales(cues, _SCALES) / _SCALES


def oriented_gradients(bins: np.ndarray) -> np.ndarray:
    """(orientations, rows, columns): the squared Hellinger distance between a pixel's two sides.

    `bins` is each pixel's own histogram. Orientation 0 compares left with right.
    """
    rows, columns = bins.shape[:2]
    margin = [(_REACH, _REACH), (_REACH, _REACH), (0, 0)]
    roots = np.pad(np.sqrt(_blurred(bins, _WINDOW)), margin, "symmetric")

    def side(down: int, right: int) -> np.ndarray:
        return roots[_REACH + down :, _REACH + right :][:rows, :columns]

    angles = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    steps = [(round(_REACH * np.sin(angle)), round(_REACH * np.cos(angle))) for angle in angles]
    overlaps = [np.einsum("ijk,ijk->ij", side(y, x), side(-y, -x)) for y, x in steps]
    return np.maximum(1 - np.array(overlaps), 0)


def textons(brightness: np.ndarray) -> np.ndarray:
    """Each pixel's cluster, among this image's responses to edge and bar filters of two sizes."""
    responses = []
    for scale in (0.8, 1.6):
        smooth = _blurred(brightness, scale)
        responses += [cv2.Sobel(smooth, -1, x, y) * scale / 8 for x, y in ((1, 0), (0, 1))]
        responses += [
            cv2.Sobel(smooth, -1, x, y) * scale**2 / 4 for x, y in ((2, 0), (1, 1), (0, 2))
        ]
    # Rounding keeps the last bit of a flat area from passing for a texture.
    vectors = np.stack(responses, axis=-1).reshape(brightness.size, -1).round(2)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-6
    vectors *= np.log1p(lengths) / lengths  # or strong edges would take every cluster
    words = learn_codebook(vectors[::_TEXTON_STRIDE], _BINS)
    return nearest_words(vectors, words).reshape(brightness.shape)


def _summed_over_scales(cues: list[np.ndarray], scales: int) -> np.ndarray:
    strongest = np.array([oriented_gradients(cue).max(axis=0) for cue in cues])
    total = (_CUE_WEIGHTS[:, None, None] * strongest).sum(axis=0)
    if scales > 1:
        coarser = _summed_over_scales([cv2.pyrDown(cue) for cue in cues], scales - 1)
        total += cv2.pyrUp(coarser, dstsize=total.shape[::-1])
    return total


def _soft_bins(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Hard bins would draw a contour wherever smooth shading crosses from one to the next."""
    distances = np.linspace(0, _BINS - 1, 256)[:, None] - np.arange(_BINS)
    shares = np.exp(-0.5 * (distances / 0.8) ** 2).astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares[np.clip((values - low) * (255 / (high - low)), 0, 255).astype(np.uint8)]


def _blurred(values: np.ndarray, scale: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), scale, borderType=cv2.BORDER_REFLECT)
