"""The images that a class is fitted on. Near-copies count once, and static backgrounds never."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.methods.semantic.patches import unit
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import scaled
from cosegd.methods.semantic.settings import SCORING, Fitting
from cosegd.methods.semantic.static_background import is_visited, novelty_before, static_backgrounds


@dataclass(eq=False)
class Example:
    """A photograph of the sample."""

    scene: Scene
    novelty: np.ndarray | float = 1  # of each patch: 0 on a static background
    copies: list[Scene] = field(default_factory=list)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.scene.weighted(np.ones(len(self.scene.levels))) / len(self.scene.levels)

    def score(self, direction: np.ndarray) -> np.ndarray:
        return scaled(self.scene.dot(direction)) * self.novelty

    def attended(self, weights: np.ndarray | float) -> np.ndarray:
        """The mean token under the class token's attention."""
        return unit(self.scene.weighted(self.scene.attention * self.novelty * weights))


class Sample(NamedTuple):
    examples: list[Example]
    backgrounds: list[np.ndarray]


def drawn(scenes: Iterable[Scene], settings: Fitting) -> Sample:
    """The first scenes, and further ones for as long as near-copies leave the sample short."""
    original_of: dict[Scene, Scene] = {}
    originals = _Originals(settings.copies)
    for scene in scenes:
        original = originals.find(scene)
        if original is scene or len(original_of) < settings.images:
            original_of[scene] = original
        if len(originals.scenes) == settings.images:
            break
    backgrounds = list(static_backgrounds(list(original_of), settings))
    examples: dict[Scene, Example] = {}
    for scene, original in original_of.items():
        novelty = novelty_before(scene, backgrounds, settings)
        if novelty is not None:
            if is_visited(novelty):
                examples[scene] = Example(scene, novelty)
        elif original in examples:
            examples[original].copies.append(scene)
        else:
            examples[original] = Example(scene)
    return Sample(list(examples.values())[: settings.images], backgrounds)


class _Originals:
    """The scenes that are no near-copy of an earlier one.

    The class token finds other shots of a scene, and the outlines find other sizes and encodings,
    which can move the token as far as another photograph would.
    """

    def __init__(self, least: float) -> None:
        self._least = least
        self.scenes: list[Scene] = []
        self._summaries: list[np.ndarray] = []
        self._layouts: list[np.ndarray] = []

    def find(self, scene: Scene) -> Scene:
        """The scene's original. If there is none, it becomes one."""
        pixels = cv2.resize(scene.thumbnail, (SCORING.layout,) * 2, interpolation=cv2.INTER_AREA)
        # Not the pixels themselves, which a vignette or a light box makes alike for all things.
        layout = unit(cv2.Laplacian(pixels, cv2.CV_32F)[1:-1, 1:-1].ravel())
        if self.scenes:
            by_token, by_layout = (
                np.dot(self._summaries, scene.summary),
                np.dot(self._layouts, layout),
            )
            if (similarity := np.maximum(by_token, by_layout)).max() > self._least:
                return self.scenes[similarity.argmax()]
        self.scenes.append(scene)
        self._summaries.append(scene.summary)
        self._layouts.append(layout)
        return scene
