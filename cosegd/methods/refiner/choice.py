"""Which of SAM's masks make up the object. Masks are rows of bits here, which count quickly."""

from typing import NamedTuple

import numpy as np

from cosegd.models.sam import LEVELS, Answers


def as_bits(masks: np.ndarray) -> np.ndarray:
    """(..., words), from (..., cells, cells). The grid of SAM's answers fills whole words."""
    flat = masks.reshape(*masks.shape[:-2], masks.shape[-2] * masks.shape[-1])
    return np.packbits(flat, axis=-1).view(np.uint64)


def as_mask(bits: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8)).view(bool).reshape(shape)


def area(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int32)


class Candidates(NamedTuple):
    """SAM's masks for one image."""

    masks: np.ndarray  # (masks, words)
    quality: np.ndarray  # in 0..1: SAM's own rating, times how little the mask depends on its cut

    @classmethod
    def of(cls, answers: Answers) -> "Candidates":
        levels = answers.levels.reshape(-1, *answers.levels.shape[2:])
        sure, masks, possible = (as_bits(levels > cut) for cut in (LEVELS, 0, -LEVELS))
        return cls(masks, answers.ratings.ravel() * area(sure) / np.maximum(area(possible), 1))


def cover(masks: np.ndarray, weights: np.ndarray, target: np.ndarray, least: float) -> list[int]:
    """Take the mask with the greatest weighted gain in overlap with `target`, down to `least`.

    The overlap is the Jaccard index of the union so far.
    """
    chosen, overlap = list[int](), 0.0
    while target.any() and len(chosen) < len(masks):
        overlaps = area(masks & target) / area(masks | target)
        gains = (overlaps - overlap) * weights
        if gains[k := int(gains.argmax())] < least:
            break
        chosen.append(k)
        masks, overlap = masks | masks[k], overlaps[k]
    return chosen


def jaccard(a: np.ndarray, b: np.ndarray) -> float:
    return int(np.count_nonzero(a & b)) / max(1, int(np.count_nonzero(a | b)))
