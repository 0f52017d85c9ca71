"""Mean-shift filtering in the joint domain of position and colour (Comaniciu and Meer 2002)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cosegd.methods.common.compiled import compiled
from cosegd.methods.kim2010.settings import MeanShift

_WIDTH = 16  # of a window as it is stored: whole vector registers
_MARGIN = _WIDTH // 2
# Colours are whole numbers of steps, so float32 sums are exact, in any order on any processor.
_STEPS = 8
_OUTSIDE = 1e5


def strips_of(colours: np.ndarray) -> np.ndarray:
    """(columns, 3, rows x 16): the pixels around each column, so that a window is one run."""
    steps = np.rint(colours * _STEPS).astype(np.float32).transpose(2, 0, 1)
    padding = ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN - 1))
    padded = np.pad(steps, padding, constant_values=_OUTSIDE)
    windows = sliding_window_view(padded, _WIDTH, axis=2)
    return np.ascontiguousarray(windows.transpose(2, 0, 1, 3)).reshape(colours.shape[1], 3, -1)


def modes_of(strips: np.ndarray, spatial: int, tonal: float, settings: MeanShift) -> np.ndarray:
    """The colour of the mode that each pixel climbs to, under a flat kernel. `spatial` <= 7."""
    down, across = np.mgrid[-_MARGIN:_MARGIN, -_MARGIN:_MARGIN].astype(np.float32)
    reach = np.where(down**2 + across**2 <= spatial**2, (tonal * _STEPS) ** 2, -1)
    rows = slice(_MARGIN - spatial, _MARGIN + spatial + 1)
    window = [np.ravel(part[rows]).astype(np.float32) for part in (reach, down, across)]
    limits = settings.most_shifts, settings.settled
    return _climb(strips, *window, spatial, float(tonal * _STEPS), *limits) / np.float32(_STEPS)


@compiled(reorder_sums=True)
def _climb(
    strips: np.ndarray,
    reach: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    spatial: int,
    tonal: float,
    most_shifts: int,
    settled: float,
) -> np.ndarray:
    columns, rows = strips.shape[0], strips.shape[2] // _WIDTH - 2 * _MARGIN
    modes = np.empty((rows, columns, 3), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for column in range(columns):
        for row in range(rows):
            y, x, centre = row, column, (row + _MARGIN) * _WIDTH + _MARGIN
            c0, c1, c2 = strips[x, 0, centre], strips[x, 1, centre], strips[x, 2, centre]
            for _ in range(most_shifts):
                start = np.uint64((y + _MARGIN - spatial) * _WIDTH)
                strip = np.uint64(x)
                count = s0 = s1 = s2 = sy = sx = zero
                for i in range(np.uint64(reach.size)):
                    d0 = strips[strip, 0, start + i] - c0
                    d1 = strips[strip, 1, start + i] - c1
                    d2 = strips[strip, 2, start + i] - c2
                    inside = one if d0 * d0 + d1 * d1 + d2 * d2 <= reach[i] else zero
                    count += inside
                    s0 += inside * d0
                    s1 += inside * d1
                    s2 += inside * d2
                    sy += inside * down[i]
                    sx += inside * across[i]
                if count == 0:
                    break
                m0, m1, m2 = np.rint(s0 / count), np.rint(s1 / count), np.rint(s2 / count)
                dy, dx = int(np.rint(sy / count)), int(np.rint(sx / count))
                y, x, c0, c1, c2 = y + dy, x + dx, c0 + m0, c1 + m1, c2 + m2
                shift = (m0 * m0 + m1 * m1 + m2 * m2) / tonal**2 + (dy * dy + dx * dx) / spatial**2
                if shift < settled:
                    break
            modes[row, column, 0], modes[row, column, 1], modes[row, column, 2] = c0, c1, c2
    return modes
