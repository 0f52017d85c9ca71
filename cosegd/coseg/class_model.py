"""What a class's images have in common, learnt from their descriptions alone.

The model is a few directions among the tokens, so applying it costs almost nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cosegd.coseg.appearance import pixel_seed
from cosegd.coseg.refinement import smooth_along_edges
from cosegd.regions.patches import unit
from cosegd.regions.scene import Scene

FEWEST_TO_JUDGE = 8  # images; in a smaller class every image is present
PRESENT = 0.62  # of the class's usual likeness
_BANK_IMAGES, _BANK_PATCHES = 24, 40
P = dict(
    gate=4,
    hi=0.8,
    lo=0.3,
    lam=1e-3,
    cut=0.55,
    tex=0.5,
    col=0.14,
    rho=0.35,
    hlam=3e-5,
    hlam1=1e-3,
    w=(1, 1, 1),
    sm=300,
    pm=0.5,
    rounds=3,
)


@dataclass(frozen=True)
class ClassModel:
    """Each direction has a last element, which is added to its product with a token."""

    cues: np.ndarray  # (cues, width + 1): each finds the whole object, with a halo
    head: np.ndarray  # the share of a patch that is object
    prototype: np.ndarray  # 1 on the most typical patches of a usual image

    def extent(self, tokens: np.ndarray) -> np.ndarray:
        """About 0..1, reaching 1 in every image."""
        return _extent(tokens, self.cues)

    def cover(self, tokens: np.ndarray) -> np.ndarray:
        """About 0..1, free of the halo. A faint object is raised halfway to 1."""
        shares = _along(tokens, self.head)
        return shares / np.sqrt(np.clip(_peak(shares), 0.3, 1))

    def likeness(self, tokens: np.ndarray) -> float:
        return _peak(_along(tokens, self.prototype))


def fit(scenes: Sequence[Scene]) -> ClassModel:
    mean = np.mean([scene.tokens.mean(axis=0) for scene in scenes], axis=0)
    salient = np.append(np.mean([unit(s.attention @ s.tokens) for s in scenes], axis=0) - mean, 0)
    common = list(_commonness(scenes, [scaled(_along(s.tokens, salient)) for s in scenes]))
    typical = np.array(
        [
            unit(scene.attention * score.clip(1e-3, 1) ** P["gate"] @ scene.tokens)
            for scene, score in zip(scenes, common, strict=True)
        ]
    )
    prototype, weights = _prototype(scenes, typical, mean)
    shared = np.append(weights @ typical / weights.sum() - mean, 0)
    shown = [(s, c) for s, c, weight in zip(scenes, common, weights, strict=True) if weight > 0]

    sure = []
    for scene, score in shown:
        score = (score + scaled(_along(scene.tokens, shared))) / 2
        rows = (score > P["hi"]) | (score < P["lo"])
        sure.append((scene.tokens[rows], score[rows] > 0.5))
    cues = np.array([salient, shared, _regression(sure, P["lam"])], np.float32)
    outlined = [(s.tokens, _outline(s, _extent(s.tokens, cues))) for s, _ in shown]
    return ClassModel(cues, _regression(outlined, P["hlam"] + P["hlam1"] / len(shown)), prototype)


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


def _along(tokens: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return tokens @ direction[:-1].astype(np.float32) + np.float32(direction[-1])


def _peak(scores: np.ndarray) -> float:
    return float(np.sort(scores)[-4:].mean())


def _extent(tokens: np.ndarray, cues: np.ndarray) -> np.ndarray:
    return np.average([scaled(_along(tokens, cue)) for cue in cues], axis=0, weights=P["w"])


def _commonness(scenes: Sequence[Scene], scores: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """How well each patch is matched among the other images' salient ones.

    Only the worse half of those images counts: a rider is in all, and a horse in some.
    """
    drawn = []
    for scene, score in zip(scenes[:_BANK_IMAGES], scores, strict=False):
        mass = np.cumsum(np.maximum(score - 0.4, 1e-6))
        evenly = (np.arange(_BANK_PATCHES) + 0.5) / _BANK_PATCHES
        drawn.append(scene.tokens[np.searchsorted(mass, evenly * mass[-1])])
    bank = np.concatenate(drawn)
    for index, scene in enumerate(scenes):
        best = (bank @ scene.tokens.T).reshape(len(drawn), _BANK_PATCHES, -1).max(axis=1)
        if len(drawn) > max(1, index):
            best = np.delete(best, index, axis=0)
        yield scaled(np.sort(best.T)[:, : -(-len(best) // 2)].mean(axis=1))


def _prototype(
    scenes: Sequence[Scene], typical: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The direction that says whether the class is there, and how far each image is believed.

    Each image is judged by the others alone, and then offers its patches that are most like them.
    """
    weights = np.ones(len(scenes), np.float32)
    if len(scenes) < FEWEST_TO_JUDGE:
        return np.append(np.zeros_like(mean), 1), weights
    for _ in range(P["rounds"]):
        others = (weights @ typical - weights[:, None] * typical) / (weights.sum() - weights)[
            :, None
        ]
        scores = [s.tokens @ (o - P["pm"] * mean) for s, o in zip(scenes, others, strict=True)]
        peaks = np.array([_peak(score) for score in scores], np.float32)
        usual = max(np.quantile(peaks, 0.6), 1e-6)
        weights = np.clip((peaks / usual - PRESENT) / (1 - PRESENT), 0, 1)
        if np.count_nonzero(weights) < 2:  # nothing is shared, so nothing can be missing
            return np.append(np.zeros_like(mean), 1), np.ones_like(weights)
        best = [np.argsort(score, kind="stable")[-12:] for score in scores]
        typical = unit(
            np.array([s.tokens[b].sum(axis=0) for s, b in zip(scenes, best, strict=True)])
        )
    direction = weights @ typical / weights.sum() - P["pm"] * mean
    usual = np.quantile([_peak(scene.tokens @ direction) for scene in scenes], 0.6)
    return np.append(direction / max(usual, 1e-6), 0), weights


def _outline(scene: Scene, extent: np.ndarray) -> np.ndarray:
    """The share of each patch inside a quick mask, cut along the thumbnail's edges."""
    seed = pixel_seed(
        extent.reshape(scene.grid),
        scene.textures,
        scene.thumbnail,
        cut=P["cut"],
        texture_share=P["tex"],
        colour_share=P["col"],
        ridge_share=P["rho"],
    )
    inside = (smooth_along_edges(seed, scene.thumbnail, P["sm"], 4) > 0).astype(np.float32)
    return cv2.resize(inside, scene.grid[::-1], interpolation=cv2.INTER_AREA).ravel()


def _regression(examples: Sequence[tuple[np.ndarray, np.ndarray]], penalty: float) -> np.ndarray:
    """Ridge regression with a free intercept, from each image's tokens and targets."""
    count = max(1, sum(len(targets) for _, targets in examples))
    mean = sum(tokens.sum(axis=0) for tokens, _ in examples) / count
    level = sum(targets.sum() for _, targets in examples) / count
    gram = sum(tokens.T @ tokens for tokens, _ in examples) / count - np.outer(mean, mean)
    moment = sum(targets.astype(np.float32) @ tokens for tokens, targets in examples) / count
    slope = np.linalg.solve(gram + penalty * np.eye(len(mean)), moment - level * mean)
    return np.append(slope, level - slope @ mean).astype(np.float32)
