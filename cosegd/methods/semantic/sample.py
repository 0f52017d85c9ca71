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
from cosegd.methods.semantic.settings import SCORING, Copies, Fitting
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
    backgrounds = list(static_backgrounds(list(original_of), settings.static_background))
    examples: dict[Scene, Example] = {}
    for scene, original in original_of.items():
        novelty = novelty_before(scene, backgrounds, settings.static_background)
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

    The class token finds other shots of a scene, and the pixels find other sizes and encodings,
    which can move the token as far as another photograph would.
    """

    def __init__(self, settings: Copies) -> None:
        self._settings = settings
        self.scenes: list[Scene] = []
        self._summaries: list[np.ndarray] = []
        self._layouts: list[np.ndarray] = []

    def find(self, scene: Scene) -> Scene:
        """The scene's original. If there is none, it becomes one."""
        pixels = cv2.resize(scene.thumbnail, SCORING.layout, interpolation=cv2.INTER_AREA)
        layout = unit((pixels - pixels.mean(axis=(0, 1))).ravel().astype(np.float32))
        if self.scenes:
            similarity = np.dot(self._summaries, scene.summary)
            same_pixels = np.dot(self._layouts, layout) > self._settings.layout
            # One vignette or light box gives different things the same coarse pixels.
            bar = np.where(same_pixels, self._settings.resized, self._settings.similarity)
            if np.any(similarity > bar):
                return self.scenes[np.argmax(similarity - bar)]
        self.scenes.append(scene)
        self._summaries.append(scene.summary)
        self._layouts.append(layout)
        return scene
