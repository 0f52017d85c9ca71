"""Tell what came into a frame from a background that other frames repeat.

To a class model, a fixed camera's background is the most common thing of all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cosegd.regions.patches import unit
from cosegd.regions.scene import Scene

_SAME = 0.85  # the cosine between two shots of one thing. Two lawns or skies stay under it.
_NEW = 0.6  # the cosine under which a patch is wholly new
_PROBES = 64  # places that tell whether two frames share a background
_FEWEST_TWINS, _MOST_TWINS = 2, 8
_VISITED = 0.2  # the share of a background's frames that must have something new


class Survey(NamedTuple):
    # For each patch of each scene, 0 where it is a repeated background and 1 where it is not.
    # None where a scene has nothing to learn from.
    novelties: list[np.ndarray | None]
    backdrops: list[np.ndarray]  # (rows, columns, width): each background's tokens, unvisited


def survey(scenes: Sequence[Scene]) -> Survey:
    """Where nothing comes or goes, as among near copies, the repeated scene is the subject.

    Among other photographs it counts once, or a site's placeholder would vouch for itself.
    """
    twins = _twins(scenes)
    new = {}
    for i, found in twins.items():
        cosines = [_in_place(scenes[i].tokens, scenes[j].tokens) for j in found[:_MOST_TWINS]]
        new[i] = _novelty(scenes[i].tokens, np.median(cosines, axis=0))
    result = Survey([np.ones(len(scene.tokens), np.float32) for scene in scenes], [])
    covered: set[int] = set()
    for i, found in twins.items():
        if np.mean([j in new and is_visited(new[j]) for j in (i, *found)]) >= _VISITED:
            result.novelties[i] = new[i] if is_visited(new[i]) else None
            if i not in covered:
                covered.update(found)
                shots = [scenes[j].tokens for j in (i, *found[:_MOST_TWINS])]
                result.backdrops.append(unit(np.median(shots, axis=0)).reshape(*scenes[i].grid, -1))
        elif 2 * len(twins) < len(scenes) and i > found[0]:
            result.novelties[i] = None
    return result


def novelty_before(scene: Scene, backdrops: Sequence[np.ndarray]) -> np.ndarray | None:
    """Each patch's novelty, if the scene has one of these backgrounds."""
    for backdrop in backdrops:
        if backdrop.shape[:2] == scene.grid:
            cosines = _in_place(scene.tokens, backdrop.reshape(scene.tokens.shape))
            if np.median(cosines) > _SAME:
                return _novelty(scene.tokens, cosines)
    return None


def is_visited(novelty: np.ndarray) -> bool:
    return bool(novelty.max() == 1)


def _twins(scenes: Sequence[Scene]) -> dict[int, list[int]]:
    """The other frames that match each one at most places, for those that have enough."""
    twins = {}
    for grid in sorted({scene.grid for scene in scenes}):
        alike = np.flatnonzero([scene.grid == grid for scene in scenes])
        places = np.arange(_PROBES) * 0.618034 % 1 * np.prod(grid)
        probes = np.stack([scenes[i].tokens[places.astype(int)] for i in alike.tolist()], axis=1)
        matching = np.mean(probes @ probes.swapaxes(1, 2) > _SAME, axis=0) >= 0.5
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
