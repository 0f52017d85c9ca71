"""Small repairs to uint8 masks and label maps, where 0 is the background."""

import cv2
import numpy as np


def nearest_label(labels: np.ndarray) -> np.ndarray:
    """Each 0 becomes the label that is nearest to it. There must be one."""
    _, nearest = cv2.distanceTransformWithLabels(
        (labels == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return labels[labels > 0][np.asarray(nearest) - 1]


def drop_specks(mask: np.ndarray, value: int, largest: float) -> None:
    """Turn small pieces of `value` into the other value, in place."""
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        return
    margin = 1 + int(largest**0.5)  # so that the background at a corner is no pinhole
    part = mask[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(
        (part == value).view(np.uint8), connectivity=8 if value else 4
    )
    for number in 1 + np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] <= largest):
        x, y, width, height, _ = stats[number]
        box = np.s_[y : y + height, x : x + width]
        part[box][pieces[box] == number] = 1 - value


def label_areas(labels: np.ndarray) -> np.ndarray:
    """The pixels of each of the 256 labels. np.bincount would copy the map at eight bytes each."""
    return cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()
