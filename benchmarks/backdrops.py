"""Compose sets of frames that share a background: a camera trap, a burst, a shop's catalogue."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

EMPTY_SHARE = 0.3
_AREAS = 0.02, 0.08  # of the frame


def frames(
    background: np.ndarray, objects: Sequence[tuple[np.ndarray, np.ndarray]], seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame and its mask, from (RGB, mask) objects. Light, noise and aim vary a little."""
    random = np.random.default_rng(seed)
    empty = round(len(objects) * EMPTY_SHARE / (1 - EMPTY_SHARE))
    for cut_out in [*objects, *[None] * empty]:
        top, left = random.integers(0, 5, 2)
        frame = background[top : top - 5, left : left - 5].astype(np.float32)
        cover = _paste(frame, *cut_out, random) if cut_out else np.zeros(frame.shape[:2])
        frame = frame * random.uniform(0.85, 1.1) + random.normal(0, 2, frame.shape)
        yield frame.clip(0, 255).astype(np.uint8), cover > 0.5


def _paste(
    frame: np.ndarray, rgb: np.ndarray, mask: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rgba = np.dstack([rgb, mask])[y : y + height, x : x + width].astype(np.float32)
    rows, columns = frame.shape[:2]
    scale = (random.uniform(*_AREAS) * rows * columns / mask.sum()) ** 0.5
    scale = min(scale, 0.8 * rows / height, 0.8 * columns / width)
    rgba = cv2.resize(rgba, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    top, left = (random.integers(frame.shape[k] - rgba.shape[k]) for k in (0, 1))
    place = np.s_[top : top + rgba.shape[0], left : left + rgba.shape[1]]
    frame[place] += rgba[..., 3:] * (rgba[..., :3] - frame[place])
    cover = np.zeros((rows, columns))
    cover[place] = rgba[..., 3]
    return cover


def centred(
    background: np.ndarray, rgb: np.ndarray, mask: np.ndarray, size: float, turn: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The object in the middle, at `size` of the frame's side. A turn narrows and tilts it."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rows, columns = background.shape[:2]
    scale = size * min(rows / height, columns / width)
    linear = scale * np.array([[np.cos(0.7 * turn), 0], [0.1 * turn, 1]])
    shift = (columns / 2, rows / 2) - linear @ (x + width / 2, y + height / 2)
    rgba = np.dstack([rgb, mask]).astype(np.float32)
    rgba = cv2.warpAffine(rgba, np.column_stack([linear, shift]), (columns, rows))
    frame = background + rgba[..., 3:] * (rgba[..., :3] - background)
    return frame.astype(np.uint8), rgba[..., 3] > 0.5


def reframed(
    rgb: np.ndarray, mask: np.ndarray, count: int, trim: float, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Crops of one size at random places, as a hand-held burst or an augmented data set has."""
    random = np.random.default_rng(seed)
    rows, columns = (round(side * (1 - trim)) for side in mask.shape)
    for _ in range(count):
        top, left = random.integers(0, np.subtract(mask.shape, (rows, columns)) + 1)
        place = np.s_[top : top + rows, left : left + columns]
        yield np.ascontiguousarray(rgb[place]), mask[place]
