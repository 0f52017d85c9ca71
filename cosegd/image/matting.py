"""A cut-out with a soft edge, and none of the background's colour in it.

A pixel near the outline is taken as a mix, I = alpha F + (1 - alpha) B, of the object's and the
background's mean colours nearby. F is then corrected as in Forte and Pitié (2021).
"""

import cv2
import numpy as np

from cosegd.image.band import outline_tiles

_TILE = 128
_BAND_SHARE = 0.001  # the soft band on each side of the outline, against the long side
_LEAST_BAND = 2  # pixels
_BLUR = 0.35  # of the outline where colour cannot tell alpha, against the band
_NOISE = 4  # in 8-bit levels
_DOUBT = 4  # F and B must differ by this many variances for colour to count half
_CLEAR = 0.03  # an alpha this near to 0 or 1 is that


def cut_out(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """RGBA. Clear pixels are black, so that a shared cut-out does not give the background away."""
    band = max(_LEAST_BAND, round(_BAND_SHARE * max(mask.shape)))
    levels = np.ascontiguousarray(mask).view(np.uint8)
    rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
    rgba.view(np.uint32)[..., 0] *= levels
    for tile in outline_tiles(levels, _TILE, band, 4 * band):
        rgba[tile.own] = _matted(rgb[tile.wide], levels[tile.wide], band)[tile.inner]
    return rgba


def _matted(rgb: np.ndarray, mask: np.ndarray, band: int) -> np.ndarray:
    image = rgb.astype(np.float32)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * band + 1,) * 2)
    inside, outside = cv2.erode(mask, disc), cv2.erode(1 - mask, disc)
    # A part or a gap that is thinner than the band has only its own pixels to go by.
    front, front_variance = _nearby(image, inside + np.float32(0.01) * mask, band)
    back, back_variance = _nearby(image, outside + np.float32(0.01) * (1 - mask), band)
    gap = front - back
    contrast = _dot(gap, gap)
    by_colour = np.clip(_dot(image - back, gap) / (contrast + 1e-3), 0, 1)
    by_place = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), _BLUR * band)
    trust = contrast / (contrast + _DOUBT * (front_variance + back_variance + _NOISE**2))
    trust *= np.minimum(1, 8 * by_place * (1 - by_place))  # it fades away from the outline
    alpha = np.clip((by_place + trust * (by_colour - by_place) - _CLEAR) / (1 - 2 * _CLEAR), 0, 1)
    alpha[inside > 0], alpha[outside > 0] = 1, 0
    alpha = alpha[..., None]
    colour = front + alpha * (image - alpha * front - (1 - alpha) * back)
    rgba = np.rint(np.dstack([colour, 255 * alpha])).clip(0, 255).astype(np.uint8)
    return rgba * (rgba[..., 3:] > 0)


def _nearby(image: np.ndarray, weights: np.ndarray, band: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean colour around each pixel, and the variance about it."""
    window = (4 * band + 1,) * 2
    total = np.maximum(cv2.blur(weights, window), 1e-9)
    mean = cv2.blur(image * weights[..., None], window) / total[..., None]
    squares = cv2.blur(_dot(image, image) * weights, window) / total
    return mean, np.maximum(0, squares - _dot(mean, mean))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...k,...k", a, b)
