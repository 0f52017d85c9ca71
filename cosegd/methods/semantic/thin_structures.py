"""Win back the legs, antennae and necks that smoothing erases.

The patches know that a limb is there: it is a narrow ridge in their score. Its pixels are found
as the cheapest path from the body along that ridge, through what differs from the background.
"""

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from cosegd.methods.common.smoothing import enlarged
from cosegd.methods.semantic.settings import Tracing

_MOST = 12
_STEPS = np.array([(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx])


def trace(mask: np.ndarray, coarse: np.ndarray, rgb: np.ndarray, settings: Tracing) -> np.ndarray:
    """The pixels to add to `mask`. `coarse` is the patches' score, with its halo."""
    limbs = np.zeros(mask.shape, np.uint8)
    if not mask.any():
        return limbs.view(bool)
    coarse = coarse.clip(0, 1).astype(np.float32)
    score, ridge = (
        enlarged(coarse, mask.shape),
        enlarged(
            cv2.morphologyEx(coarse, cv2.MORPH_TOPHAT, np.ones((settings.widest,) * 2, np.uint8)),
            mask.shape,
        ),
    )
    body = _large_pieces(mask)
    open_ground = (score > settings.background) & (mask | (ridge > 0.05))
    open_ground &= ~cv2.erode(body.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    y, x = np.divmod(np.flatnonzero(open_ground), mask.shape[1])
    starts = np.flatnonzero(body[y, x])
    if not len(starts):
        return limbs.view(bool)

    behind = _background_colours(coarse < settings.background, rgb)[y, x]
    contrast = np.linalg.norm(rgb[y, x].astype(np.float32) - behind, axis=1)
    costs = 1 / ((contrast + 10) * score[y, x] ** 2)
    parents = _cheapest_paths(y, x, costs, starts, mask.shape)
    patch = (mask.size / coarse.size) ** 0.5
    gains = (ridge[y, x] * contrast / (contrast + settings.faint) - settings.toll) / patch
    gains[parents == np.arange(len(parents))] = 0
    ancestors = [parents]  # 1, 2, 4... steps back
    while ((further := ancestors[-1][ancestors[-1]]) != ancestors[-1]).any():
        ancestors.append(further)

    spent = np.zeros_like(limbs)
    for _ in range(_MOST):
        gathered = gains.copy()
        for back in ancestors:
            gathered += gathered[back]
        path = [gathered.argmax()]
        if gathered[path[0]] < settings.worth:
            break
        while parents[path[-1]] != path[-1]:
            path.append(parents[path[-1]])
        line = [np.column_stack([x[path], y[path]]).astype(np.int32)]
        cv2.polylines(limbs, line, False, 1, thickness=2)
        cv2.polylines(spent, line, False, 1, thickness=max(1, round(2.5 * patch)))
        gains[spent[y, x] > 0] = 0
    return limbs.view(bool)


def _large_pieces(mask: np.ndarray) -> np.ndarray:
    """Paths start from these. A small piece may be a limb's far end, which a path then joins on."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    return (2 * areas >= areas.max())[pieces]


def _background_colours(coarse: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """At each pixel, the colour of the sure background nearby."""
    size = 4 * coarse.shape[1], 4 * coarse.shape[0]
    sure = cv2.resize(coarse.astype(np.float32), size)[..., None]
    sums = cv2.GaussianBlur(np.dstack([cv2.resize(rgb, size) * sure, sure]), (0, 0), 3)
    return enlarged((sums[..., :3] / (sums[..., 3:] + 1e-4)).astype(np.uint8), rgb.shape)


def _cheapest_paths(
    y: np.ndarray, x: np.ndarray, costs: np.ndarray, starts: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Each pixel's previous one on the way from a start, or itself where there is none."""
    stride = shape[1] + 2
    places = (y + 1) * stride + x + 1
    number_at = np.full((shape[0] + 2) * stride, -1, np.int32)
    number_at[places] = np.arange(len(places))
    neighbours = number_at[places[:, None] + _STEPS @ (stride, 1)]
    joined = neighbours >= 0
    lengths = (costs[:, None] * np.hypot(*_STEPS.T))[joined]
    offsets = np.concatenate([[0], np.cumsum(joined.sum(axis=1))]).astype(np.int32)
    graph = sparse.csr_array((lengths, neighbours[joined], offsets), (len(places),) * 2)
    parents = dijkstra(graph, indices=starts, min_only=True, return_predecessors=True)[1]
    return np.where(parents < 0, np.arange(len(parents)), parents)
