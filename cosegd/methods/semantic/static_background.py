"""Tell what came into a frame from a background that other frames repeat.

To a class model, a fixed camera's background is the most common thing of all.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cosegd.methods.semantic.patches import quantised, restored, unit
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.settings import SCORING, StaticBackground

_EDGE = 2  # patches


def static_backgrounds(scenes: Sequence[Scene], settings: StaticBackground) -> Iterator[np.ndarray]:
    """Each one's quantised tokens, (rows, columns, width), and 0 where it was never seen.

    A plain one, as in a shop, distracts from nothing, and is left out. So is one where nothing
    comes or goes, as among near-copies: there the repeated scene is the subject.
    """
    covered: set[int] = set()
    for i, twins in _twins(scenes, settings.same):
        if i in covered:
            continue
        covered.update(twins)
        frames = [scenes[j] for j in (i, *twins)]
        shots = frames[: SCORING.background_shots]
        usual = unit(np.median([shot.tokens for shot in shots], axis=0, overwrite_input=True))
        # Where each frame has a visitor of its own, as at a feeder, the median is their blend.
        agreement = np.median([_in_place(shot.tokens, usual) for shot in shots], axis=0)
        steady = agreement > settings.same
        detail = np.sum([_detail(shot) for shot in shots], axis=0)
        if detail[steady].sum() <= settings.detail * detail.sum():
            continue
        background = quantised(usual * steady[:, None]).reshape(*scenes[i].grid, -1)
        entered = (frame for frame in frames if _was_entered(frame, usual, settings.new))
        novelties = (novelty_before(frame, [background], settings) for frame in entered)
        visits = sum(novelty is not None and is_visited(novelty) for novelty in novelties)
        if visits >= settings.visited * len(frames):
            yield background


def novelty_before(
    scene: Scene, backgrounds: Sequence[np.ndarray], settings: StaticBackground
) -> np.ndarray | None:
    """If the scene has one of these backgrounds: 0 for its patches, and up to 1 for new ones."""
    for background in (each for each in backgrounds if each.shape[:2] == scene.grid):
        tokens = scene.tokens
        repeated = _in_place(tokens, restored(background))
        if np.median(repeated) > settings.same:
            # The moving part of a thing that stays, as on a turntable, is like the rest of it.
            akin = (tokens @ tokens[repeated > settings.same].T).max(axis=1)
            known = np.maximum(repeated, akin)
            return np.clip((settings.same - known) / (settings.same - settings.new), 0, 1)
    return None


def is_visited(novelty: np.ndarray) -> bool:
    return bool(novelty.max() == 1)


def _detail(scene: Scene) -> np.ndarray:
    """How far from plain each patch's pixels are."""
    edges = np.abs(cv2.Laplacian(scene.thumbnail, cv2.CV_32F)).sum(axis=2)
    return scene.on_patches(edges)


def _was_entered(scene: Scene, usual: np.ndarray, new: float) -> bool:
    """A camera that moves shifts what was there, and shows more at the edges. Neither counts."""
    inner = scene.tokens.reshape(*scene.grid, -1)[_EDGE:-_EDGE, _EDGE:-_EDGE]
    return bool(np.any((inner @ usual.T).max(axis=2) <= new))


def _twins(scenes: Sequence[Scene], same: float) -> Iterator[tuple[int, list[int]]]:
    """Each frame that at least two others match at most places, and those."""
    for grid in sorted({scene.grid for scene in scenes}):
        alike = np.flatnonzero([scene.grid == grid for scene in scenes])
        places = (np.arange(SCORING.probes) * 0.618034 % 1 * np.prod(grid)).astype(int)
        probes = np.stack([scenes[i].levels[places] for i in alike.tolist()], axis=1)
        matching = np.mean([each @ each.T > same for each in map(restored, probes)], axis=0) >= 0.5
        np.fill_diagonal(matching, False)
        for i, row in zip(alike.tolist(), matching, strict=True):
            if row.sum() >= 2:
                yield i, alike[row].tolist()


def _in_place(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)
