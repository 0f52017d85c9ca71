"""From a score at the working size to a mask at the image's own."""

import cv2
import numpy as np


def smooth_along_edges(
    score: np.ndarray, rgb: np.ndarray, strength: float = 3000, colour_scale: float = 3
) -> np.ndarray:
    """Spread a map within areas of one colour (Min et al. 2014). Both have the same size."""
    if min(score.shape[:2]) < 2:  # OpenCV's filter needs neighbours both ways
        return score.astype(np.float32)
    return cv2.ximgproc.fastGlobalSmootherFilter(
        rgb, score.astype(np.float32), strength, colour_scale
    )


def enlarged(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def full_size_mask(score: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Where a score of about -1..1 is above 0. It takes one byte a pixel, and no more."""
    levels = np.clip(np.floor(score * 256) + 128, 0, 255).astype(np.uint8)
    full = enlarged(levels, shape)
    return cv2.threshold(full, 127, 1, cv2.THRESH_BINARY, dst=full)[1].view(bool)
