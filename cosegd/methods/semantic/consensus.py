"""What most images of a class agree on, and which of them are wrong photographs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.patches import unit
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import drawn_evenly, peak, scaled

_FEWEST_TO_JUDGE = 8  # images; in a smaller class every image is present
_USUAL = 0.6  # the quantile that stands for a usual image, though some images are wrong
# The likeness, against a usual image's, that is asked of an image in a clean and in a dirty class
_BARS = (0.45, 0.62)
_CLEAN, _DIRTY = 0.03, 0.09  # the shares of images under the lower bar that make a class so
_RAMP = 0.3  # above the bar, over which an image's weight rises to 1
_TRIMMED, _TRIMMINGS = 0.3, 2
_BANK_IMAGES, _BANK_PATCHES = 28, 40
_COMMONNESS_POWER = 4


@dataclass(eq=False)
class Example:
    """An image of the sample. Nothing of a repeated background is ever taken for the object."""

    scene: Scene
    novelty: np.ndarray

    @property
    def tokens(self) -> np.ndarray:
        return self.scene.tokens

    def score(self, direction: np.ndarray) -> np.ndarray:
        return scaled(self.tokens @ direction.astype(np.float32)) * self.novelty

    def attended(self, weights: np.ndarray | float) -> np.ndarray:
        """The mean token under the class token's attention."""
        return unit((self.scene.attention * self.novelty * weights) @ self.tokens)


class Consensus(NamedTuple):
    shared: np.ndarray  # the direction of what is attended and common
    common: dict[Example, np.ndarray]  # of the images that show it: how common each patch is
    prototype: np.ndarray  # reaches 1 where the class is present; empty if there is no judging


def consensus(examples: Sequence[Example]) -> Consensus:
    sample = _Sample(examples)
    belief, prototype = np.ones(len(examples)), np.empty(0, np.float32)
    if len(examples) >= _FEWEST_TO_JUDGE:
        direction, likeness = _judged(sample)
        usual = np.quantile([peak(each.tokens @ direction) for each in examples], _USUAL)
        if usual > 0 and likeness.any():
            # An odd image is more likely an unusual view in a clean class than in a dirty one.
            bar = np.interp(_dirt(likeness), (_CLEAN, _DIRTY), _BARS)
            belief = np.clip((likeness - bar) / _RAMP, 0, 1)
            prototype = (direction / (bar * usual)).astype(np.float32)
    common, contrasts = sample.agreed(belief > 0)
    return Consensus(np.average(contrasts, axis=0, weights=belief[belief > 0]), common, prototype)


def _judged(sample: "_Sample") -> tuple[np.ndarray, np.ndarray]:
    """Wrong images bend what counts as common, so it is found again from the likest ones."""
    by_all = direction, likeness = sample.likeness(np.ones(len(sample.examples), bool))
    for _ in range(_TRIMMINGS):
        direction, likeness = sample.likeness(likeness >= np.quantile(likeness, _TRIMMED))
    # Where so many turn wrong only by being left out, they are a second kind of the class.
    if _dirt(by_all[1]) <= _CLEAN and np.mean(likeness < _BARS[1]) >= _TRIMMED:
        return by_all
    return direction, likeness


def _dirt(likeness: np.ndarray) -> float:
    """The share of images that are clearly wrong. One alone is no evidence."""
    return float((np.sum(likeness < _BARS[0]) - 1) / len(likeness))


class _Sample:
    """The images, with each patch's best match among the salient patches of some of them."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.means = np.array([each.tokens.mean(axis=0) for each in examples])
        salient = np.mean([each.attended(1) for each in examples] - self.means, axis=0)
        bank = [
            each.tokens[drawn_evenly(np.maximum(each.score(salient) - 0.4, 1e-6), _BANK_PATCHES)]
            for each in examples[:_BANK_IMAGES]
        ]
        stacked = np.concatenate(bank)
        self.matches = [
            (stacked @ each.tokens.T).reshape(len(bank), _BANK_PATCHES, -1).max(axis=1)
            for each in examples
        ]

    def agreed(self, trusted: np.ndarray) -> tuple[dict[Example, np.ndarray], np.ndarray]:
        """For each trusted image, how common its patches are, and the direction of those that are.

        Only the worse half of the other images counts: a rider is in all, and a horse in some.
        """
        common, witnesses = {}, np.flatnonzero(trusted[:_BANK_IMAGES])
        for index in np.flatnonzero(trusted).tolist():
            others = witnesses[witnesses != index]
            best = self.matches[index][others] if len(others) else self.matches[index]
            worse_half = np.sort(best.T)[:, : -(-len(best) // 2)]
            each = self.examples[index]
            common[each] = scaled(worse_half.mean(axis=1)).clip(max=1) * each.novelty
        typical = [e.attended(c.clip(1e-3) ** _COMMONNESS_POWER) for e, c in common.items()]
        return common, typical - self.means[trusted].mean(axis=0)

    def likeness(self, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The trusted images' direction, and how well each image shows it, against a usual one.

        An image's own part in the direction is left out. All are 0 if the images share nothing.
        """
        contrasts = self.agreed(trusted)[1]
        others = np.tile(contrasts.mean(axis=0), (len(trusted), 1))
        others[trusted] = (contrasts.sum(axis=0) - contrasts) / (len(contrasts) - 1)
        peaks = np.array([peak(e.tokens @ o) for e, o in zip(self.examples, others, strict=True)])
        usual = np.quantile(peaks, _USUAL)
        return contrasts.mean(axis=0), peaks / usual if usual > 0 else np.zeros_like(peaks)
