"""Tell what came into a frame from a background that other frames repeat.

To a class model, a fixed camera's background is the most common thing of all.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from cosegd.methods.semantic.patches import quantised, restored, unit
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.settings import SCORING, Fitting

_EDGE = SCORING.halo // 2


def static_backgrounds(scenes: Sequence[Scene], settings: Fitting) -> Iterator[np.ndarray]:
    """Each one's quantised tokens, (rows, columns, width), and 0 where it was never seen.

    A plain one, as in a shop, distracts from nothing, and is left out. So is one where nothing
    comes or goes, as among near-copies: there the repeated scene is the subject.
    """
    covered, rule = set[int](), settings.static_background
    for i, twins in _twins(scenes, rule.same, settings.patches):
        if i in covered:
            continue
        covered.update(twins)
        frames = [scenes[j] for j in (i, *twins)]
        shots = frames[: settings.few + 1]
        usual = unit(np.median([shot.tokens for shot in shots], axis=0, overwrite_input=True))
        if _repeated_detail(shots, rule.same) <= settings.many:
            continue
        # Where each frame has a visitor of its own, as at a feeder, the median is their blend.
        steady = np.median([_in_place(shot.tokens, usual) for shot in shots], axis=0) > rule.same
        background = quantised(usual * steady[:, None]).reshape(*scenes[i].grid, -1)
        entered = (frame for frame in frames if _was_entered(frame, usual, rule.new))
        novelties = (novelty_before(frame, [background], settings) for frame in entered)
        visits = sum(novelty is not None and is_visited(novelty) for novelty in novelties)
        if visits >= settings.many * len(frames):
            yield background


def novelty_before(
    scene: Scene, backgrounds: Sequence[np.ndarray], settings: Fitting
) -> np.ndarray | None:
    """If the scene has one of these backgrounds: 0 for its patches, and up to 1 for new ones."""
    rule = settings.static_background
    for background in (each for each in backgrounds if each.shape[:2] == scene.grid):
        tokens = scene.tokens
        repeated = _in_place(tokens, restored(background))
        if np.median(repeated) > rule.same:
            # The moving part of a thing that stays, as on a turntable, is like the rest of it.
            akin = (tokens @ tokens[repeated > rule.same].T).max(axis=1)
            known = np.maximum(repeated, akin)
            return np.clip((rule.same - known) / (rule.same - rule.new), 0, 1)
    return None


def is_visited(novelty: np.ndarray) -> bool:
    return bool(novelty.max() == 1)


def _repeated_detail(shots: Sequence[Scene], same: float) -> float:
    """Its share. Shots are compared in pairs, since a few would all agree with their own median."""
    pairs = pairwise([*shots, shots[0]])
    repeated = np.median([_in_place(a.tokens, b.tokens) for a, b in pairs], axis=0) > same
    detail = np.sum([_detail(shot) for shot in shots], axis=0)
    return float(detail[repeated].sum() / max(1, detail.sum()))


def _detail(scene: Scene) -> np.ndarray:
    """How far from plain each patch's pixels are."""
    edges = np.abs(cv2.Laplacian(scene.thumbnail, cv2.CV_32F)).sum(axis=2)
    return scene.on_patches(edges)


def _was_entered(scene: Scene, usual: np.ndarray, new: float) -> bool:
    """A camera that moves shifts what was there, and shows more at the edges. Neither counts."""
    inner = scene.tokens.reshape(*scene.grid, -1)[_EDGE:-_EDGE, _EDGE:-_EDGE]
    return bool(np.any((inner @ usual.T).max(axis=2) <= new))


def _twins(scenes: Sequence[Scene], same: float, count: int) -> Iterator[tuple[int, list[int]]]:
    """Each frame that at least two others match at most of `count` places, and those."""
    for grid in sorted({scene.grid for scene in scenes}):
        alike = np.flatnonzero([scene.grid == grid for scene in scenes])
        places = (np.arange(count) * 0.618034 % 1 * np.prod(grid)).astype(int)
        probes = np.stack([scenes[i].levels[places] for i in alike.tolist()], axis=1)
        matching = np.mean([each @ each.T > same for each in map(restored, probes)], axis=0) >= 0.5
        np.fill_diagonal(matching, False)
        for i, row in zip(alike.tolist(), matching, strict=True):
            if row.sum() >= 2:
                yield i, alike[row].tolist()


def _in_place(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)
