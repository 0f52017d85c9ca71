"""What a class's images have in common: a few directions among the tokens.

A model takes a few KB, and applying it costs almost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import peak, peaks, scaled
from cosegd.methods.semantic.settings import SCORING, Fitting
from cosegd.methods.semantic.static_background import is_visited, novelty_before
from cosegd.methods.stages import Arrays

_VECTORS = ("prototype", "coarse", "head", "bars")


class Verdict(NamedTuple):
    """What the model says of one image. The maps are (rows, columns), in about 0..1."""

    coarse: np.ndarray  # the whole object, with a halo
    foreground: np.ndarray  # the share of each patch that is object
    present: bool


@dataclass(frozen=True)
class ClassModel:
    """Along the first two directions, a usual image's best patches reach 1."""

    prototype: np.ndarray  # finds the part of the object that varies least
    coarse: np.ndarray  # finds the whole object, with a halo
    head: np.ndarray  # slopes and an intercept that predict a patch's foreground fraction
    bars: np.ndarray  # the class is present where either of the first two reaches its own
    backgrounds: Sequence[np.ndarray]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ClassModel":
        backgrounds = [arrays[name] for name in sorted(arrays) if name.startswith("background")]
        return cls(**{name: arrays[name] for name in _VECTORS}, backgrounds=backgrounds)

    def to_arrays(self) -> dict[str, np.ndarray]:
        backgrounds = {f"background{n:03}": tokens for n, tokens in enumerate(self.backgrounds)}
        return {name: getattr(self, name) for name in _VECTORS} | backgrounds

    def judge(self, scene: Scene, settings: Fitting) -> Verdict:
        scores = scene.dot(np.array([self.prototype, self.coarse, self.head[:-1]]))
        coarse, foreground = scaled(scores[1]), scores[2] + self.head[-1]
        novelty = novelty_before(scene, self.backgrounds, settings.static_background)
        if novelty is None:
            present = bool(np.any(peaks(scores[:2]) >= self.bars))
        else:
            free = np.minimum(SCORING.novelty_gain * novelty, 1)
            coarse, foreground = coarse * free, foreground * free
            # A wholly new thing is evidence already, so it need be only a little like the class.
            bar = self.bars[0] / SCORING.visitor_leniency if is_visited(novelty) else self.bars[0]
            present = bool(bar < 0 or (np.any(free == 1) and peak(scores[0, free == 1]) >= bar))
        return Verdict(coarse.reshape(scene.grid), foreground.reshape(scene.grid), present)


def raised(shares: np.ndarray, power: float = SCORING.raising) -> np.ndarray:
    """The head's score, in which a faint object is raised most of the way to 1."""
    return shares / max(peak(shares.ravel()), SCORING.faintest) ** power


def match(scene: Scene, models: Sequence[Arrays], settings: Fitting) -> np.ndarray:
    """For each model, up to 1 if the scene shows its class, or else 0."""
    if not models:
        return np.empty(0)
    similarity = np.mean(
        [peaks(scene.dot(np.array([model[name] for model in models]))) for name in _VECTORS[:2]], 0
    )
    low, high = settings.presence.bars
    bars = np.where(similarity == similarity.max(), (low + high) / 2, high)  # lenient to the best
    return np.where(similarity >= bars, np.tanh(similarity), 0)
