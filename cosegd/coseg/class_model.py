"""What a class's images have in common, learnt from their descriptions alone.

The model is a few directions among the tokens, so applying it costs almost nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from cosegd.coseg.appearance import pixel_seed
from cosegd.coseg.backdrop import is_visited, novelty_before, survey
from cosegd.coseg.refinement import smooth_along_edges
from cosegd.regions.patches import unit
from cosegd.regions.scene import Scene

FEWEST_TO_JUDGE = 8  # images; in a smaller class every image is present
PRESENT = 0.5  # of a usual image's likeness to its class
_USUAL = 0.6  # the quantile that stands for a usual image, though some images are wrong
_DOUBTFUL, _MANY, _ROUNDS = 0.6, 0.12, 3  # a belief, and a share of the images
_BANK_IMAGES, _BANK_PATCHES = 24, 40
_COMMONNESS_POWER = 4
_SURE_BACKGROUND, _SURE_OBJECT = 0.3, 0.8
_PENALTY = 1e-3  # of the regressions. The head's falls with the images that it sees, to:
_LEAST_PENALTY = 2e-5


class Verdict(NamedTuple):
    """What the model says of one image. The maps are (rows, columns), in about 0..1."""

    extent: np.ndarray  # the whole object with a halo, reaching 1 in every image
    cover: np.ndarray  # the share of each patch that is object
    present: bool


@dataclass(frozen=True)
class ClassModel:
    cues: np.ndarray  # (cues, width): each finds the whole object, with a halo
    head: np.ndarray  # (width + 1,): slopes and intercept for the share of a patch that is object
    prototype: np.ndarray  # gives 1 on a usual image's best patches; empty if there is no judging
    backdrops: Sequence[np.ndarray]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ClassModel":
        backdrops = [arrays[name] for name in sorted(arrays) if name.startswith("backdrop")]
        return cls(arrays["cues"], arrays["head"], arrays["prototype"], backdrops)

    def to_arrays(self) -> dict[str, np.ndarray]:
        backdrops = {f"backdrop{n:03}": tokens for n, tokens in enumerate(self.backdrops)}
        return {"cues": self.cues, "head": self.head, "prototype": self.prototype, **backdrops}

    def judge(self, scene: Scene) -> Verdict:
        extent, cover = _extent(scene.tokens, self.cues), self.cover(scene.tokens)
        novelty = novelty_before(scene, self.backdrops)
        if novelty is None:
            present = self._likeness(scene.tokens) >= PRESENT
        else:  # that something came is evidence already, so it need be only half as like
            free = np.minimum(3 * novelty, 1)
            extent, cover = extent * free, cover * free
            present = is_visited(novelty) and self._likeness(scene.tokens[free == 1]) >= PRESENT / 2
        present = present or not self.prototype.size
        return Verdict(extent.reshape(scene.grid), cover.reshape(scene.grid), present)

    def cover(self, tokens: np.ndarray) -> np.ndarray:
        """The head's score, in which a faint object is raised halfway to 1."""
        shares = tokens @ self.head[:-1] + self.head[-1]
        return shares / float(np.clip(_peak(shares), 0.3, 1)) ** 0.5

    def _likeness(self, tokens: np.ndarray) -> float:
        return _peak(tokens @ self.prototype) if self.prototype.size else 1


def fit(sample: Sequence[Scene]) -> ClassModel:
    """From what draws attention, to what of that is common, to a head trained on its outlines."""
    novelties, backdrops = survey(sample)
    pairs = zip(sample, novelties, strict=True)
    examples = [_Example(scene, new) for scene, new in pairs if new is not None]
    shared, believed = _consensus(examples)
    separating = _regression((each.sure_patches(shared) for each in believed), _PENALTY)
    cues = np.array([shared, separating[:-1]], np.float32)
    outlined = ((each.tokens, each.outline(cues)) for each in believed)
    head = _regression(outlined, _LEAST_PENALTY + _PENALTY / len(believed))
    return ClassModel(cues, head, _prototype(examples, cues[0]), backdrops)


class _Example:
    """An image of the sample. Nothing of a repeated background is ever taken for the object."""

    common: np.ndarray

    def __init__(self, scene: Scene, novelty: np.ndarray) -> None:
        self.scene, self.novelty = scene, novelty

    @property
    def tokens(self) -> np.ndarray:
        return self.scene.tokens

    def score(self, direction: np.ndarray) -> np.ndarray:
        return scaled(self.tokens @ direction.astype(np.float32)) * self.novelty

    def attended(self, weights: np.ndarray | float) -> np.ndarray:
        """The mean token under the class token's attention."""
        return unit((self.scene.attention * self.novelty * weights) @ self.tokens)

    def sure_patches(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that are clearly object or clearly not, and which."""
        score = (self.common + self.score(direction)) / 2
        sure = (score > _SURE_OBJECT) | (score < _SURE_BACKGROUND)
        return self.tokens[sure], score[sure] > 0.5

    def outline(self, cues: np.ndarray) -> np.ndarray:
        """The share of each patch inside a quick mask, cut along the thumbnail's edges."""
        scene = self.scene
        seed = pixel_seed(
            (_extent(self.tokens, cues) * self.novelty).reshape(scene.grid),
            scene.textures,
            scene.thumbnail,
            cut=0.5,
            texture_share=0.7,
            colour_share=0.14,
            ridge_share=0.6,
        )
        inside = (smooth_along_edges(seed, scene.thumbnail, 1000, 4) > 0).astype(np.float32)
        return cv2.resize(inside, scene.grid[::-1], interpolation=cv2.INTER_AREA).ravel()


def _consensus(examples: Sequence[_Example]) -> tuple[np.ndarray, list[_Example]]:
    """The direction of what is attended and common, and the images that show it.

    Many wrong images bend what counts as common, so it is then found again without them.
    """
    for _ in range(_ROUNDS):
        mean = np.mean([each.tokens.mean(axis=0) for each in examples], axis=0)
        _score_commonness(examples, np.mean([e.attended(1) for e in examples], axis=0) - mean)
        typical = [each.attended(each.common.clip(1e-3) ** _COMMONNESS_POWER) for each in examples]
        belief = _belief(examples, np.array(typical) - mean)
        believed = [each for each, weight in zip(examples, belief, strict=True) if weight > 0]
        if np.mean(belief < _DOUBTFUL) < _MANY:
            break
        examples = [e for e, weight in zip(examples, belief, strict=True) if weight >= _DOUBTFUL]
    return np.average(typical, axis=0, weights=belief) - mean, believed


def scaled(scores: np.ndarray) -> np.ndarray:
    """0 at the mean of the lower of two clusters, and 1 near the top, even for a tiny object."""
    if np.ptp(scores) < 1e-5:
        return np.zeros_like(scores)
    cut = scores.mean()
    for _ in range(6):
        upper = scores > cut
        floor = scores[~upper].mean()
        cut = (floor + scores[upper].mean()) / 2
    above = np.sort(scores) - floor
    return (scores - floor) / max(above[-1 - len(above) // 100], 0.8 * above[-1])


def _peak(scores: np.ndarray) -> float:
    return float(np.sort(scores)[-4:].mean())


def _extent(tokens: np.ndarray, cues: np.ndarray) -> np.ndarray:
    return np.mean([scaled(scores) for scores in cues @ tokens.T], axis=0)


def _score_commonness(examples: Sequence[_Example], salient: np.ndarray) -> None:
    """How well each patch is matched among the other images' salient ones.

    Only the worse half of those images counts: a rider is in all, and a horse in some.
    """
    drawn, evenly = [], (np.arange(_BANK_PATCHES) + 0.5) / _BANK_PATCHES
    for each in examples[:_BANK_IMAGES]:
        mass = np.cumsum(np.maximum(each.score(salient) - 0.4, 1e-6))
        drawn.append(each.tokens[np.searchsorted(mass, evenly * mass[-1])])
    bank = np.concatenate(drawn)
    for index, each in enumerate(examples):
        best = (bank @ each.tokens.T).reshape(len(drawn), _BANK_PATCHES, -1).max(axis=1)
        if len(drawn) > max(1, index):
            best = np.delete(best, index, axis=0)
        worse_half = np.sort(best.T)[:, : -(-len(best) // 2)]
        each.common = scaled(worse_half.mean(axis=1)).clip(max=1) * each.novelty


def _belief(examples: Sequence[_Example], contrasts: np.ndarray) -> np.ndarray:
    """How surely each image shows the class, in 0..1, judged by the other images alone."""
    if len(examples) >= FEWEST_TO_JUDGE:
        others = (contrasts.sum(axis=0) - contrasts) / (len(examples) - 1)
        peaks = np.array([_peak(e.tokens @ o) for e, o in zip(examples, others, strict=True)])
        if (usual := np.quantile(peaks, _USUAL)) > 0:
            return np.clip((peaks / usual - PRESENT) / 0.3, 0, 1)
    return np.ones(len(examples))


def _prototype(examples: Sequence[_Example], shared: np.ndarray) -> np.ndarray:
    usual = np.quantile([_peak(each.tokens @ shared) for each in examples], _USUAL)
    return shared / usual if len(examples) >= FEWEST_TO_JUDGE and usual > 0 else np.empty(0, "f4")


def _regression(examples: Iterable[tuple[np.ndarray, np.ndarray]], penalty: float) -> np.ndarray:
    """Ridge regression with a free intercept, from each image's tokens and targets."""
    count, totals = 0, list[Any]([0] * 4)
    for tokens, targets in examples:
        count += len(targets)
        sums = tokens.sum(axis=0), targets.sum(), tokens.T @ tokens, targets.astype("f4") @ tokens
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    mean, level, squares, moment = (total / max(1, count) for total in totals)
    gram = penalty * np.eye(len(mean)) - np.outer(mean, mean) + squares
    slope = np.linalg.solve(gram, moment - level * mean)
    return np.append(slope, level - slope @ mean).astype(np.float32)
