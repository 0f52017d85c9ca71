"""The separate objects of a mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Box = tuple[int, int, int, int]  # x0, y0, x1, y1, end exclusive


@dataclass(frozen=True, eq=False)
class Instance:
    """One object of a mask.

    Attributes
    ----------
    box : tuple of int
        ``(x0, y0, x1, y1)``, end exclusive.
    area : int
        Its pixels.
    score : float
        How far to trust it, from 0 to 1.
    crop : ndarray of bool
        Its mask, at the size of the box.
    """

    box: Box
    area: int
    score: float
    crop: np.ndarray = field(repr=False)
    _shape: tuple[int, ...] = field(repr=False)

    @property
    def mask(self) -> np.ndarray:
        """Boolean, at the image's full size."""
        x0, y0, x1, y1 = self.box
        mask = np.zeros(self._shape, bool)
        mask[y0:y1, x0:x1] = self.crop
        return mask


def instances_in(
    numbered: np.ndarray, scores: Sequence[float] | None, confidence: float | None
) -> list[Instance]:
    """Without `scores` they are pieces, the largest first, and a smaller one is trusted less."""
    from scipy import ndimage

    found: list[Instance] = []
    for number, (y, x) in enumerate(ndimage.find_objects(numbered), 1):
        crop = numbered[y, x] == number
        area = int(np.count_nonzero(crop))
        if scores is None:
            score = (confidence or 0) * (area / found[0].area if found else 1) ** 0.5
        else:
            score = scores[number - 1]
        box = x.start, y.start, x.stop, y.stop
        found.append(Instance(box, area, score, crop, numbered.shape))
    return found
