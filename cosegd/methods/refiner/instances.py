"""Divide a mask into its objects."""

from dataclasses import dataclass

import numpy as np

from cosegd.image.band import nearest_label
from cosegd.image.pieces import numbered_pieces
from cosegd.methods.refiner.choice import Candidates, cover


@dataclass(frozen=True)
class Separating:
    quality_power: float = 4
    least_gain: float = 0.03


def separated(mask: np.ndarray, candidates: Candidates, settings: Separating) -> np.ndarray:
    """Number the mask's pixels from 1."""
    masks = (candidates.logits > 0) & mask
    weights = candidates.quality**settings.quality_power
    labels = np.zeros(mask.shape, np.uint8)
    for number, k in enumerate(cover(masks, weights, mask, settings.least_gain), 1):
        labels[masks[k] & (labels == 0)] = number
    return nearest_label(labels) * mask if labels.any() else numbered_pieces(mask)
