"""What a class's images have in common: a few directions among the tokens.

A model takes a few KB, or 100 with corrections, and applying it costs almost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import peak, peaks, scaled
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.semantic.static_background import is_visited, novelty_before
from cosegd.methods.semantic.steering import Amendment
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
    amendment: Amendment | None = None

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ClassModel":
        backgrounds = [arrays[name] for name in sorted(arrays) if name.startswith("background")]
        amended = Amendment(*(arrays[n] for n in Amendment._fields)) if "trust" in arrays else None
        vectors = {name: arrays[name] for name in _VECTORS}
        return cls(**vectors, backgrounds=backgrounds, amendment=amended)

    def to_arrays(self) -> dict[str, np.ndarray]:
        backgrounds = {f"background{n:03}": tokens for n, tokens in enumerate(self.backgrounds)}
        amended = self.amendment._asdict() if self.amendment else {}
        return {name: getattr(self, name) for name in _VECTORS} | backgrounds | amended

    def judge(self, scene: Scene, settings: Fitting) -> Verdict:
        scores = scene.dot(np.array([self.prototype, self.coarse, self.head[:-1]]))
        coarse, foreground = scaled(scores[1]), scores[2] + self.head[-1]
        present = bool(np.any(peaks(scores[:2]) >= self.bars))
        if self.amendment:
            trust, added = self.amendment.trust, self.amendment.added(scene, settings)
            coarse, foreground = trust * coarse + added, trust * foreground + added
            present |= peak(foreground) > 0.5  # the class may be something else than was found
        novelty = novelty_before(scene, self.backgrounds, settings)
        if novelty is not None:
            free = np.minimum(settings.static_background.gain * novelty, 1)
            coarse, foreground = coarse * free, foreground * free
            # A wholly new thing is evidence already, so it need only not be unlike the class.
            bar = min(0, self.bars[0]) if is_visited(novelty) else self.bars[0]
            present = bool(bar < 0 or (np.any(free == 1) and peak(scores[0, free == 1]) >= bar))
        return Verdict(coarse.reshape(scene.grid), foreground.reshape(scene.grid), present)


def raised(shares: np.ndarray) -> np.ndarray:
    """The head's score against its peak, unless no patch is even half object."""
    return shares / max(peak(shares.ravel()), 0.5)


def match(scene: Scene, models: Sequence[Arrays], settings: Fitting) -> np.ndarray:
    """For each model, up to 1 if the scene shows its class, or else 0."""
    if not models:
        return np.empty(0)
    prototype, coarse, head = (np.array([model[n] for model in models]) for n in _VECTORS[:3])
    similarity = (peaks(scene.dot(prototype)) + peaks(scene.dot(coarse))) / 2
    # Of a rider and a motorbike, the one that draws more attention comes first.
    attended = (scene.dot(head[:, :-1]) + head[:, -1:] > 0.5) @ scene.attention
    rank = similarity + attended / scene.attention.sum() / 4
    low, high = settings.presence.bars
    bars = np.where(rank == rank.max(), (low + high) / 2, high)  # lenient to the best
    return np.where(similarity >= bars, np.tanh(rank), 0)
