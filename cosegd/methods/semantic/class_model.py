"""What a class's images have in common, learnt from their descriptions alone.

The model is a few directions among the tokens, so applying it costs almost nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.methods.common.smoothing import smooth_along_edges
from cosegd.methods.semantic import companions
from cosegd.methods.semantic.appearance import pixel_seed
from cosegd.methods.semantic.consensus import Example, consensus
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import peak, predicted, regression, scaled
from cosegd.methods.semantic.static_background import is_visited, novelty_before, survey

_SURE_BACKGROUND, _SURE_OBJECT = 0.3, 0.8
_PENALTY = 1e-3  # of the regressions. The head's falls with the images that it sees, to:
_LEAST_PENALTY = 2e-5
_DIRECTIONS = ("cues", "head", "companions", "prototype")


class Verdict(NamedTuple):
    """What the model says of one image. The maps are (rows, columns), in about 0..1."""

    extent: np.ndarray  # the whole object with a halo
    cover: np.ndarray  # the share of each patch that is object
    present: bool


@dataclass(frozen=True)
class ClassModel:
    cues: np.ndarray  # (cues, width): each finds the whole object, with a halo
    head: np.ndarray  # predicts the share of a patch that is object
    companions: np.ndarray  # tells the object from what comes with it; empty if nothing does
    prototype: np.ndarray  # reaches 1 where the class is present; empty if there is no judging
    backdrops: Sequence[np.ndarray]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ClassModel":
        backdrops = [arrays[name] for name in sorted(arrays) if name.startswith("backdrop")]
        return cls(**{name: arrays[name] for name in _DIRECTIONS}, backdrops=backdrops)

    def to_arrays(self) -> dict[str, np.ndarray]:
        backdrops = {f"backdrop{n:03}": tokens for n, tokens in enumerate(self.backdrops)}
        return {name: getattr(self, name) for name in _DIRECTIONS} | backdrops

    def judge(self, scene: Scene) -> Verdict:
        tokens = scene.tokens
        cover = _cover(tokens, self.head).reshape(scene.grid)
        free = companions.kept(tokens, cover, self.companions)
        novelty = novelty_before(scene, self.backdrops)
        if novelty is not None:
            free = free * np.minimum(3 * novelty, 1).reshape(scene.grid)
        extent = _extent(tokens, self.cues).reshape(scene.grid)
        return Verdict(extent * free, cover * free, self._present(tokens, novelty))

    def cover(self, patches: np.ndarray) -> np.ndarray:
        """The same as a verdict's, for (rows, columns, width) tokens of a crop."""
        tokens = np.concatenate(patches)
        cover = _cover(tokens, self.head).reshape(patches.shape[:2])
        return cover * companions.kept(tokens, cover, self.companions)

    def _present(self, tokens: np.ndarray, novelty: np.ndarray | None) -> bool:
        if not self.prototype.size:
            return True
        if novelty is None:
            return peak(tokens @ self.prototype) >= 1
        # That something came is evidence already, so it need be only a little like the class.
        return is_visited(novelty) and peak(tokens[3 * novelty >= 1] @ self.prototype) >= 0.25


def fit(sample: Sequence[Scene]) -> ClassModel:
    """From what draws attention, to what of that is common, to a head trained on its outlines."""
    novelties, backdrops = survey(sample)
    pairs = zip(sample, novelties, strict=True)
    shared, common, prototype = consensus([Example(s, new) for s, new in pairs if new is not None])
    separating = regression((_sure_patches(e, c, shared) for e, c in common.items()), _PENALTY)
    cues = np.array([shared, separating[:-1]], np.float32)
    outlined = ((each.tokens, _outline(each, cues)) for each in common)
    head = regression(outlined, _LEAST_PENALTY + _PENALTY / len(common))
    scenes = [each.scene for each in common]
    covers = [(_cover(e.tokens, head) * e.novelty).reshape(e.scene.grid) for e in common]
    return ClassModel(cues, head, companions.fit(scenes, covers), prototype, backdrops)


def _sure_patches(
    example: Example, common: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that are clearly object or clearly not, and which."""
    score = (common + example.score(shared)) / 2
    sure = (score > _SURE_OBJECT) | (score < _SURE_BACKGROUND)
    return example.tokens[sure], score[sure] > 0.5


def _outline(example: Example, cues: np.ndarray) -> np.ndarray:
    """The share of each patch inside a quick mask, cut along the thumbnail's edges."""
    scene, thumbnail = example.scene, example.scene.thumbnail
    seed = pixel_seed(
        (_extent(scene.tokens, cues) * example.novelty).reshape(scene.grid),
        scene.textures,
        thumbnail,
        cut=0.5,
        texture_share=0.7,
        colour_share=0.14,
        ridge_share=0.6,
    )
    inside = (smooth_along_edges(seed, thumbnail, 1000, 4) > 0).astype(np.float32)
    return cv2.resize(inside, scene.grid[::-1], interpolation=cv2.INTER_AREA).ravel()


def _extent(tokens: np.ndarray, cues: np.ndarray) -> np.ndarray:
    return np.mean([scaled(scores) for scores in cues @ tokens.T], axis=0)


def _cover(tokens: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The head's score, in which a faint object is raised halfway to 1."""
    shares = predicted(tokens, head)
    return shares / float(np.clip(peak(shares), 0.3, 1)) ** 0.5
