"""A decoded image, as the mathematics sees it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray  # (rows, columns, 3) uint8, upright; smaller than `shape` for a large image
    shape: tuple[int, int]  # the upright image's own height and width, which masks come back at
    opaque: np.ndarray | None = None  # boolean, at `shape`; None where nothing is transparent
    orientation: int = 1  # the EXIF orientation that was applied

    def resized(self, rows: int, columns: int) -> np.ndarray:
        image = Image.fromarray(self.rgb).resize((columns, rows), Image.Resampling.BICUBIC)
        return np.array(image)

    def fitted(self, long_side: int) -> np.ndarray:
        """The pixels at the image's own aspect ratio, with `long_side` on the longer side."""
        rows, columns = (max(1, round(side * long_side / max(self.shape))) for side in self.shape)
        return self.resized(rows, columns)
