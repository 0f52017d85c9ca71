"""From a score at the working size to a mask at the image's own."""

from functools import lru_cache

import cv2
import numpy as np

from cosegd.methods.common.compiled import compiled

# The paper's schedule: three rounds, each with a quarter of the strength of the one before.
_ROUND_STRENGTHS = (1, 1 / 4, 1 / 16)
_WIDEST_GAP = 25  # in colour scales. Weights end there, before they become slow subnormal floats.


def smooth_along_edges(
    score: np.ndarray, rgb: np.ndarray, strength: float = 3000, colour_scale: float = 3
) -> np.ndarray:
    """Spread a (rows, columns) map within areas of one colour of an 8-bit image of that size.

    This is the fast global smoother (Min et al. 2014): weighted least squares along every row and
    then every column, where neighbours are tied by `strength * exp(-distance / colour_scale)`.
    """
    weight_of = _weights_by_squared_distance(colour_scale)
    planes = cv2.split(rgb)
    down = _weights_down(*planes, weight_of)
    across = _weights_down(*map(cv2.transpose, planes), weight_of)
    smooth: np.ndarray = np.ascontiguousarray(score, np.float32)
    scratch = np.empty(smooth.size, np.float32)
    for share in _ROUND_STRENGTHS:
        # Columns are solved side by side in vector registers, so rows are turned into columns.
        for weights in (across, down):
            smooth = cv2.transpose(smooth)
            _solve_columns(
                smooth, weights, np.float32(share * strength), scratch.reshape(weights.shape)
            )
    return smooth


@lru_cache(maxsize=8)
def _weights_by_squared_distance(colour_scale: float) -> np.ndarray:
    squares = np.arange(min(3 * 255**2, int((_WIDEST_GAP * colour_scale) ** 2)) + 1)
    return np.append(np.exp(-np.sqrt(squares) / colour_scale), 0).astype(np.float32)


@compiled()
def _weights_down(
    red: np.ndarray, green: np.ndarray, blue: np.ndarray, weight_of: np.ndarray
) -> np.ndarray:
    """The weight between each pixel and the one below it, and 0 in the last row."""
    rows, columns = red.shape
    weights, squares = np.zeros((rows, columns), np.float32), np.empty(columns, np.uint32)
    for y in range(rows - 1):
        for x in range(columns):
            r = np.float32(red[y, x]) - np.float32(red[y + 1, x])
            g = np.float32(green[y, x]) - np.float32(green[y + 1, x])
            b = np.float32(blue[y, x]) - np.float32(blue[y + 1, x])
            squares[x] = min(np.int32(r * r + g * g + b * b), np.int32(len(weight_of) - 1))
        for x in range(columns):
            weights[y, x] = weight_of[squares[x]]
    return weights


@compiled()
def _solve_columns(
    values: np.ndarray, weights: np.ndarray, strength: np.float32, carried: np.ndarray
) -> None:
    """Solve each column's tridiagonal system in place, by elimination down and substitution up.

    `carried` is scratch space: how much of the solution below a pixel adds to its own.
    """
    rows, columns = values.shape
    # What the rows above add to a row's diagonal, and to its right-hand side.
    mass, total = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
    for y in range(rows):
        for x in range(columns):
            tie, own = strength * weights[y, x], np.float32(1) + mass[x]
            inverse = np.float32(1) / (own + tie)
            value, share = (values[y, x] + total[x]) * inverse, tie * inverse
            values[y, x], carried[y, x] = value, share
            mass[x], total[x] = own * share, tie * value
    for y in range(rows - 1, -1, -1):
        for x in range(columns):
            total[x] = values[y, x] + carried[y, x] * total[x]
            values[y, x] = total[x]


def enlarged(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def full_size_mask(score: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Where a score of about -1..1 is above 0. It takes one byte a pixel, and no more."""
    levels = np.clip(np.floor(score * 256) + 128, 0, 255).astype(np.uint8)
    full = enlarged(levels, shape)
    return cv2.threshold(full, 127, 1, cv2.THRESH_BINARY, dst=full)[1].view(bool)
