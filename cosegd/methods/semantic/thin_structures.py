"""Win back the legs, antennae and necks that smoothing erases.

The patches know that a thin structure is there: it is a narrow ridge in their coarse score. Its
pixels are the cheapest path from the body along that ridge, through what differs from the
background.
"""

import cv2
import numpy as np

from cosegd.methods.common.compiled import compiled
from cosegd.methods.common.smoothing import enlarged
from cosegd.methods.semantic.settings import SCORING, Tracing


def trace(
    mask: np.ndarray, coarse: np.ndarray, rgb: np.ndarray, background: float, settings: Tracing
) -> np.ndarray:
    """The pixels to add to `mask`. No path goes where `coarse` is under `background`."""
    traced = np.zeros(mask.shape, np.uint8)
    coarse = coarse.clip(0, 1).astype(np.float32)
    ridge = cv2.morphologyEx(coarse, cv2.MORPH_TOPHAT, np.ones((SCORING.halo,) * 2, np.uint8))
    score, ridge = enlarged(coarse, mask.shape), enlarged(ridge, mask.shape)
    body = _large_pieces(mask)
    inside = cv2.erode(body.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    passable = (score > background) & (mask | (ridge > settings.toll / 2)) & ~inside
    y, x = np.divmod(np.flatnonzero(passable), mask.shape[1])
    if not body[y, x].any():
        return traced.view(bool)

    behind = _background_colours(coarse < background, rgb)
    gaps = rgb[y, x] - behind[y * len(behind) // len(rgb), x * behind.shape[1] // rgb.shape[1]]
    contrast = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
    costs = 1 / ((contrast + settings.faint) * score[y, x] ** 2)
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    numbers[y + 1, x + 1] = np.arange(len(y))
    parents, order = _cheapest_paths(numbers, y + 1, x + 1, costs.astype(float), body[y, x])
    patch = (mask.size / coarse.size) ** 0.5
    gains = (ridge[y, x] * contrast / (contrast + settings.faint) - settings.toll) / patch

    spent = np.zeros_like(traced)
    while True:
        gathered = _gathered(gains, parents, order)
        path = [gathered.argmax()]
        if gathered[path[0]] < settings.worth:
            break
        while parents[path[-1]] != path[-1]:
            path.append(parents[path[-1]])
        line = [np.column_stack([x[path], y[path]]).astype(np.int32)]
        # A long, weak ridge gathers as much, but it is the edge of something half like the class.
        if np.median(ridge[y[path], x[path]]) >= settings.height:
            cv2.polylines(traced, line, False, 1, thickness=2)
        cv2.polylines(spent, line, False, 1, thickness=max(1, round(SCORING.halo * patch / 2)))
        gains[spent[y, x] > 0] = 0
    return traced.view(bool)


def _large_pieces(mask: np.ndarray) -> np.ndarray:
    """Paths start from these. A small piece may be a leg's far end, which a path then joins on."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    large = [outlines[n] for n in np.flatnonzero(2 * areas >= areas.max(initial=0)).tolist()]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), large, -1, (1,), -1).view(bool) & mask


def _background_colours(background: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """At four pixels to a patch: the colour of the sure background nearby."""
    shape = 4 * background.shape[0], 4 * background.shape[1]
    sure = enlarged(background.astype(np.float32), shape)[..., None]
    sums = cv2.GaussianBlur(np.dstack([enlarged(rgb, shape) * sure, sure]), (17, 17), 0)
    return sums[..., :3] / (sums[..., 3:] + 1e-4)


@compiled()
def _cheapest_paths(
    numbers: np.ndarray, y: np.ndarray, x: np.ndarray, costs: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Dijkstra's: each pixel's previous one from a start, or itself, and the order of reaching.

    `numbers` holds each pixel's number at its `y` and `x`, and -1 elsewhere and all around.
    Pixels wait in a ring of buckets, each as wide as the cheapest step, and so need no sorting
    (Dial 1969). A bucket is a chain of entries.
    """
    parents, order, reached = np.arange(len(y)), np.empty(len(y), np.int64), 0
    distances, settled, width = np.where(starts, 0.0, np.inf), np.zeros_like(starts), costs.min()
    firsts = np.full(int(2 * costs.max() / width) + 2, -1)
    pixels, nexts, entries = np.empty(9 * len(y), np.int32), np.empty(9 * len(y), np.int32), 0
    for pixel in np.flatnonzero(starts)[::-1]:
        pixels[entries], nexts[entries], firsts[0], entries = pixel, firsts[0], entries, entries + 1
    bucket = 0
    for taken in range(len(pixels)):
        if taken == entries:
            break
        while firsts[bucket] < 0:
            bucket = bucket + 1 if bucket + 1 < len(firsts) else 0
        pixel, firsts[bucket] = pixels[firsts[bucket]], nexts[firsts[bucket]]
        if settled[pixel]:
            continue
        settled[pixel], order[reached], reached = True, pixel, reached + 1
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                other = numbers[y[pixel] + dy, x[pixel] + dx]
                further = distances[pixel] + costs[pixel] * (2**0.5 if dy and dx else 1.0)
                if other >= 0 and further < distances[other] and not settled[other]:
                    distances[other], parents[other] = further, pixel
                    its = int(further / width) % len(firsts)
                    pixels[entries], nexts[entries] = other, firsts[its]
                    firsts[its], entries = entries, entries + 1
    return parents, order[:reached]


@compiled()
def _gathered(gains: np.ndarray, parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The sum of the gains along each pixel's path."""
    sums = np.zeros(len(gains))
    for pixel in order:
        if parents[pixel] != pixel:
            sums[pixel] = sums[parents[pixel]] + gains[pixel]
    return sums
