"""Tell what came into a frame from a background that other frames repeat.

To a class model, a fixed camera's background is the most common thing of all.
"""

from collections.abc import Sequence

import numpy as np

from cosegd.regions.scene import Scene

_SAME = 0.85  # the cosine between two shots of one thing. Two lawns or skies stay under it.
_NEW = 0.6  # the cosine under which a patch is wholly new
_PROBES = 64  # places that tell whether two frames share a background
_FEWEST_TWINS, _MOST_TWINS = 2, 8
_VISITED = 0.2  # the share of a background's frames that must have something new


def novelties(scenes: Sequence[Scene]) -> list[np.ndarray | None]:
    """For each patch, 0 where it is a repeated background and 1 where not. None: nothing to learn.

    Where nothing comes or goes, as among near copies, the repeated scene is the subject. Among
    other photographs it counts once, or a site's placeholder would vouch for itself.
    """
    twins = _twins(scenes)
    new = {i: _novelty(scenes[i], [scenes[j] for j in found]) for i, found in twins.items()}
    visited = {i for i, novelty in new.items() if novelty.max() == 1}
    result: list[np.ndarray | None] = [np.ones(len(scene.tokens), np.float32) for scene in scenes]
    for i, found in twins.items():
        if np.mean([j in visited for j in (i, *found)]) >= _VISITED:
            result[i] = new[i] if i in visited else None
        elif 2 * len(twins) < len(scenes) and i > found.min():
            result[i] = None
    return result


def _twins(scenes: Sequence[Scene]) -> dict[int, np.ndarray]:
    """The other frames that match each one at most places, for those that have enough."""
    twins = {}
    for grid in {scene.grid for scene in scenes}:
        alike = np.flatnonzero([scene.grid == grid for scene in scenes])
        places = np.arange(_PROBES) * 0.618034 % 1 * np.prod(grid)
        probes = np.stack([scenes[i].tokens[places.astype(int)] for i in alike.tolist()], axis=1)
        matching = np.mean(probes @ probes.swapaxes(1, 2) > _SAME, axis=0) >= 0.5
        np.fill_diagonal(matching, False)
        for i, row in zip(alike.tolist(), matching, strict=True):
            if row.sum() >= _FEWEST_TWINS:
                twins[i] = alike[row]
    return twins


def _novelty(scene: Scene, twins: Sequence[Scene]) -> np.ndarray:
    tokens = scene.tokens
    cosines = [np.einsum("ij,ij->i", tokens, twin.tokens) for twin in twins[:_MOST_TWINS]]
    repeated = np.median(cosines, axis=0)
    # The moving part of a thing that stays, as on a turntable, is still like the rest of it.
    akin = (tokens @ tokens[repeated > _SAME].T).max(axis=1, initial=0)
    return np.clip((_SAME - np.maximum(repeated, akin)) / (_SAME - _NEW), 0, 1)
