"""SLIC superpixels."""

import cv2
import numpy as np

_COMPACTNESS = 15
_ROUNDS = 3


def superpixels(lab: np.ndarray, count: int) -> np.ndarray:
    """About `count` connected SLIC regions (Achanta et al. 2012), numbered from 0 with no gaps."""
    rows, columns = lab.shape[:2]
    side = max(4, round((rows * columns / count) ** 0.5))
    if min(rows, columns) < 2 * side:  # OpenCV crashes on a strip, which plain tiles suit as well
        return (np.arange(rows) // side)[:, None] * -(-columns // side) + np.arange(columns) // side
    slic = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, side, _COMPACTNESS)
    slic.iterate(_ROUNDS)
    slic.enforceLabelConnectivity(25)
    labels = np.asarray(slic.getLabels(), np.int32)
    return (np.cumsum(np.bincount(labels.ravel()) > 0) - 1)[labels]
