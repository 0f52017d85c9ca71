"""Which of SAM's masks make up the object."""

from typing import NamedTuple

import numpy as np

from cosegd.models.sam import Answers


class Candidates(NamedTuple):
    """SAM's masks for one image, on the grid of its answers."""

    logits: np.ndarray  # (masks, cells, cells)
    quality: np.ndarray  # in 0..1: SAM's own rating, times how little the mask depends on its cut

    @classmethod
    def of(cls, answers: Answers) -> "Candidates":
        logits = answers.logits.reshape(-1, *answers.logits.shape[2:])
        sure, possible = (np.count_nonzero(logits > cut, axis=(1, 2)) for cut in (1, -1))
        return cls(logits, answers.ratings.ravel() * sure / np.maximum(possible, 1))


def cover(masks: np.ndarray, weights: np.ndarray, target: np.ndarray, least: float) -> list[int]:
    """Take the mask with the greatest weighted gain in overlap with `target`, down to `least`.

    The overlap is the Jaccard index of the union so far. `target` may be soft.
    """
    rows, wanted = masks.reshape(len(masks), -1).astype(np.float32), target.ravel()
    free, total = np.ones(len(wanted), np.float32), wanted.sum()
    chosen: list[int] = []
    shared = area = overlap = 0.0
    while total and len(chosen) < len(masks):
        more_shared, more_area = shared + rows @ (wanted * free), area + rows @ free
        overlaps = more_shared / (total + more_area - more_shared)
        gains = (overlaps - overlap) * weights
        if gains[k := int(gains.argmax())] < least:
            break
        chosen.append(k)
        shared, area, overlap = more_shared[k], more_area[k], overlaps[k]
        free *= 1 - rows[k]
    return chosen


def jaccard(a: np.ndarray, b: np.ndarray) -> float:
    return int(np.count_nonzero(a & b)) / max(1, int(np.count_nonzero(a | b)))
