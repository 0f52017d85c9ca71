"""Samples of more than 8 bits, and floats, scaled to 8 bits.

Sensors put 10 or 12 bits in 16, programs put 0..255 in any type, and a thermal image fills a sliver
of its type's range. So the values set the scale, and the type does not.
"""

from dataclasses import dataclass

import numpy as np

SAMPLE_SIZE = 1 << 20  # of the values that set the scale
_FEWEST_LEVELS = 16  # with fewer, it is a drawing, and no value is an outlier
_TAIL = 0.1  # percent


@dataclass(frozen=True)
class Scale:
    """`low` becomes black and `high` white."""

    low: float
    high: float

    def apply(self, samples: np.ndarray) -> np.ndarray:
        finite = np.nan_to_num(samples.astype(np.float64), nan=self.low).clip(self.low, self.high)
        share = (finite - self.low) / (self.high - self.low)
        if self.low == 0 and self.high in (2**10, 2**12, 2**16):  # drop the low bits
            return np.minimum(share * 256, 255).astype(np.uint8)
        return np.rint(share * 255).astype(np.uint8)


def scale_of(samples: np.ndarray) -> Scale:
    """A usual scale if the values fill enough of it, or else from the least to the greatest."""
    low, high = _range_without_outliers(samples)
    usual = _usual_scale(low, high, samples.dtype.kind == "f")
    enough = usual.high / (4 if usual.high <= 255 else 2)
    fits = low >= -usual.high / 4 and high <= usual.high * 1.25  # resampling overshoots a little
    shown = min(high, usual.high) - max(low, 0)
    if low == high or (fits and shown >= max(enough, 0.75 * (high - low))):
        return usual
    return Scale(low, high)


def alpha_scale(alpha: np.ndarray) -> Scale:
    """Never stretched: a nearly opaque image has no transparent pixel."""
    high = float(alpha.max(initial=0, where=np.isfinite(alpha)))
    return _usual_scale(0, high, alpha.dtype.kind == "f" or high <= 1)


def _usual_scale(low: float, high: float, is_float: bool) -> Scale:
    if is_float and high <= 1.25:
        return Scale(0, 1)
    if high <= 255 or (is_float and high <= 320 and low < 64):
        return Scale(0, 255)
    return Scale(0, next((top for top in (2**10, 2**12) if high < top), 2**16))


def _range_without_outliers(samples: np.ndarray) -> tuple[float, float]:
    """Leaves out a value for "no data", such as 0 or -9999, and dead or hot pixels."""
    values = samples.ravel()[:: samples.size // SAMPLE_SIZE | 1].astype(np.float64)
    values = values[np.isfinite(values)]
    levels = np.unique(values)
    if len(levels) < _FEWEST_LEVELS:
        return (float(levels[0]), float(levels[-1])) if len(levels) else (0, 0)
    # However many pixels it has, such a value is one level, far from the bulk of the levels.
    margin = max(4, len(levels) // 20)
    (gaps,) = np.nonzero(np.diff(levels) > 2 * (levels[-1 - margin] - levels[margin]))
    low = levels[gaps[gaps < margin].max(initial=-1) + 1]
    high = levels[gaps[gaps >= margin].min(initial=len(levels) - 1)]
    values = values[(values >= low) & (values <= high)]
    first, last = np.percentile(values, [_TAIL, 100 - _TAIL])
    if reach := 3 * (last - first):
        values = values[(values >= first - reach) & (values <= last + reach)]
    return float(values.min()), float(values.max())
