"""What a class's images have in common: a few directions among the tokens.

A model takes a few KB, and applying it costs almost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import peak, scaled
from cosegd.methods.semantic.settings import Fitting
from cosegd.methods.semantic.static_background import is_visited, novelty_before
from cosegd.methods.stages import Arrays


class Verdict(NamedTuple):
    """What the model says of one image. The maps are (rows, columns), in about 0..1."""

    coarse: np.ndarray  # the whole object, with a halo
    foreground: np.ndarray  # the share of each patch that is object
    present: bool


@dataclass(frozen=True)
class ClassModel:
    coarse: np.ndarray  # finds the whole object, with a halo
    head: np.ndarray  # slopes and an intercept that predict a patch's foreground fraction
    prototypes: np.ndarray  # (one or two, width): a usual image's best patches reach 1 along one
    bar: float  # what they must reach for the class to be present; -inf if there is no judging
    backgrounds: Sequence[np.ndarray]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "ClassModel":
        backgrounds = [arrays[name] for name in sorted(arrays) if name.startswith("background")]
        directions = arrays["coarse"], arrays["head"], arrays["prototypes"]
        return cls(*directions, arrays["bar"].item(), backgrounds)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "coarse": self.coarse,
            "head": self.head,
            "prototypes": self.prototypes,
            "bar": np.array([self.bar]),
            **{f"background{n:03}": tokens for n, tokens in enumerate(self.backgrounds)},
        }

    def judge(self, scene: Scene, settings: Fitting) -> Verdict:
        coarse, shares, *along = scene.dot(
            np.vstack([self.coarse, self.head[:-1], self.prototypes])
        )
        coarse, foreground = scaled(coarse), raised(shares + self.head[-1])
        novelty = novelty_before(scene, self.backgrounds, settings.static_background)
        if novelty is None:
            present = max(map(peak, along)) >= self.bar
        else:
            free = np.minimum(3 * novelty, 1)
            coarse, foreground = coarse * free, foreground * free
            # That something came is evidence already, so it need be only a little like the class.
            present = self.bar < 0 or (
                is_visited(novelty) and max(peak(each[free == 1]) for each in along) >= self.bar / 4
            )
        return Verdict(coarse.reshape(scene.grid), foreground.reshape(scene.grid), present)


def raised(shares: np.ndarray) -> np.ndarray:
    """The head's score, in which a faint object is raised most of the way to 1."""
    return shares / float(np.clip(peak(shares), 0.3, 1)) ** 0.75


def match(scene: Scene, models: Sequence[Arrays], settings: Fitting) -> np.ndarray:
    """For each model, up to 1 if the scene shows its class, or else 0."""
    if not models:
        return np.empty(0)
    along = scene.dot(np.array([model["prototypes"][-1] for model in models]))
    similarity = np.sort(along)[:, -4:].mean(axis=1)
    return np.where(similarity >= settings.presence.bars[1], np.tanh(similarity), 0)
