"""Tell what came into a frame from a background that other frames repeat.

To a class model, a fixed camera's background is the most common thing of all.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.methods.semantic.patches import unit
from cosegd.methods.semantic.scene import Scene

_SAME = 0.85  # the cosine between two shots of one thing. Two lawns or skies stay under it.
_NEW = 0.6  # the cosine under which a patch is wholly new
_PROBES = 64  # places that tell whether two frames share a background
_FEWEST_TWINS, _MOST_SHOTS = 2, 9
_BUSY = 0.6  # the share of its frames' detail that a background must hold
_EDGE = 2  # patches
_VISITED = 0.2  # the share of a background's frames that must have something new


class Survey(NamedTuple):
    # For each patch of each scene, 0 where it is a repeated background and 1 where it is not.
    # None where a scene has nothing to learn from.
    novelties: list[np.ndarray | None]
    backdrops: list[np.ndarray]  # (rows, columns, width): each one's tokens, or 0 where never seen


def survey(scenes: Sequence[Scene]) -> Survey:
    """Where nothing comes or goes, as among near copies, the repeated scene is the subject.

    Among other photographs it counts once, or a site's placeholder would vouch for itself.
    """
    twins = _twins(scenes)
    backdrops = list(_backdrops(scenes, twins))
    novelties: list[np.ndarray | None] = []
    for i, scene in enumerate(scenes):
        if (novelty := novelty_before(scene, backdrops)) is not None:
            novelties.append(novelty if is_visited(novelty) else None)
        elif i in twins and 2 * len(twins) < len(scenes) and i > twins[i][0]:
            novelties.append(None)
        else:
            novelties.append(np.ones(scene.attention.size, np.float32))
    return Survey(novelties, backdrops)


def novelty_before(scene: Scene, backdrops: Sequence[np.ndarray]) -> np.ndarray | None:
    """Each patch's novelty, if the scene has one of these backgrounds."""
    if fitting := [each for each in backdrops if each.shape[:2] == scene.grid]:
        tokens = scene.tokens
        for backdrop in fitting:
            if np.median(cosines := _in_place(tokens, backdrop.reshape(tokens.shape))) > _SAME:
                return _novelty(tokens, cosines)
    return None


def is_visited(novelty: np.ndarray) -> bool:
    return bool(novelty.max() == 1)


def _backdrops(scenes: Sequence[Scene], twins: Mapping[int, Sequence[int]]) -> Iterator[np.ndarray]:
    """Those that must be set aside. A plain one, as in a shop, distracts from nothing."""
    covered: set[int] = set()
    for i, found in twins.items():
        if i in covered:
            continue
        covered.update(found)
        frames = [scenes[j] for j in (i, *found)]
        shots = frames[:_MOST_SHOTS]
        usual = unit(np.median([shot.tokens for shot in shots], axis=0, overwrite_input=True))
        # Where each frame has a visitor of its own, as at a feeder, the median is their blend.
        steady = np.median([_in_place(shot.tokens, usual) for shot in shots], axis=0) > _SAME
        detail = np.sum([_detail(shot) for shot in shots], axis=0)
        if detail[steady].sum() <= _BUSY * detail.sum():
            continue
        backdrop = (usual * steady[:, None]).reshape(*scenes[i].grid, -1)
        entered = [novelty_before(f, [backdrop]) for f in frames if _was_entered(f, usual)]
        if sum(new is not None and is_visited(new) for new in entered) >= _VISITED * len(frames):
            yield backdrop


def _detail(scene: Scene) -> np.ndarray:
    """How far from plain each patch's pixels are."""
    edges = np.abs(cv2.Laplacian(scene.thumbnail, cv2.CV_32F)).sum(axis=2)
    return cv2.resize(edges, scene.grid[::-1], interpolation=cv2.INTER_AREA).ravel()


def _was_entered(scene: Scene, usual: np.ndarray) -> bool:
    """A camera that moves shifts what was there, and shows more at the edges. Neither counts."""
    inner = scene.tokens.reshape(*scene.grid, -1)[_EDGE:-_EDGE, _EDGE:-_EDGE]
    return bool(np.any((inner @ usual.T).max(axis=2) <= _NEW))


def _twins(scenes: Sequence[Scene]) -> dict[int, list[int]]:
    """The other frames that match each one at most places, for those that have enough."""
    twins = {}
    for grid in sorted({scene.grid for scene in scenes}):
        alike = np.flatnonzero([scene.grid == grid for scene in scenes])
        places = np.arange(_PROBES) * 0.618034 % 1 * np.prod(grid)
        probes = [scenes[i].tokens[places.astype(int)] for i in alike.tolist()]
        by_place = map(np.array, zip(*probes, strict=True))
        matching = np.mean([each @ each.T > _SAME for each in by_place], axis=0) >= 0.5
        np.fill_diagonal(matching, False)
        for i, row in zip(alike.tolist(), matching, strict=True):
            if row.sum() >= _FEWEST_TWINS:
                twins[i] = alike[row].tolist()
    return twins


def _in_place(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _novelty(tokens: np.ndarray, repeated: np.ndarray) -> np.ndarray:
    # The moving part of a thing that stays, as on a turntable, is still like the rest of it.
    akin = (tokens @ tokens[repeated > _SAME].T).max(axis=1, initial=0)
    return np.clip((_SAME - np.maximum(repeated, akin)) / (_SAME - _NEW), 0, 1)
