"""Tell a class's object from what often comes with it, as a rider does with a motorbike.

The tokens of touching objects are much alike, so both pass for the class. A companion differs in
two ways: many images have nothing in its place, and it sticks out, which a number plate does not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.methods.semantic.scene import Scene
from cosegd.methods.semantic.scores import drawn_evenly, predicted, regression

_INSIDE = 0.5  # the cover from which a patch belongs to an image's figure
_PATCHES, _WITNESSES = 48, 64  # drawn from each figure, and the figures that they are matched with
_SOFTNESS = 0.04  # of a match, in cosine
_COMMON, _CORE = 0.85, 0.9  # of a patch, against its figure's commonest
_KINDS, _KIND_SHARE, _REFINEMENTS = 64, 0.04, 3
_FEWEST_IMAGES, _FEWEST_KINDS = 5, 6  # that show a companion. One kind alone is often chance.
_RARE, _DEMAND_WEIGHT = 0.75, 0.2  # of commonness and demand together
_ENCLOSED, _EXPOSED = 0.3, 0.4  # shares of a kind's outline that meet the background
_PENALTY = 3e-4
_CUT, _SURE, _RAMP = 0.6, 0.8, 0.3  # of the model's score
_NEIGHBOURS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32)


class _Kinds(NamedTuple):
    """Overlapping sets of like patches, each those beyond a level along a direction."""

    directions: np.ndarray  # (kinds, width)
    levels: np.ndarray  # (kinds,)
    members: np.ndarray  # (kinds, images, patches)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return (self.members * values).sum(axis=(1, 2)) / self.members.sum(axis=(1, 2))


def fit(scenes: Sequence[Scene], covers: Sequence[np.ndarray]) -> np.ndarray:
    """A model that is 1 on the object and 0 on its companions. Empty if the class has none."""
    if len(scenes) < 2 * _FEWEST_IMAGES:
        return np.empty(0, np.float32)
    drawn = [drawn_evenly((c > _INSIDE).ravel() + 1e-6, _PATCHES) for c in covers]
    sampled = (scene.tokens[at] for scene, at in zip(scenes, drawn, strict=True))
    tokens = np.fromiter(sampled, (np.float32, (_PATCHES, scenes[0].tokens.shape[1])), len(scenes))
    common, demand = _matched(tokens)
    kinds = _uncommon_kinds(tokens, common)
    rare = kinds.mean(common) + _DEMAND_WEIGHT * _least_demand(kinds, demand) < _RARE
    recurring = (kinds.members.sum(axis=2) >= 3).sum(axis=1) >= _FEWEST_IMAGES
    if np.sum(rare & recurring) < _FEWEST_KINDS:  # spares a pass over every image's tokens
        return np.empty(0, np.float32)
    exposure = _exposure(kinds, scenes, covers)
    foreign = rare & recurring & (exposure > _EXPOSED)
    if foreign.sum() < _FEWEST_KINDS:
        return np.empty(0, np.float32)
    sure = (common > _COMMON) | kinds.members[exposure < _ENCLOSED].any(axis=0)
    own = predicted(tokens, _separating(tokens, sure, kinds.members[foreign].any(axis=0)))
    return _separating(tokens, own > _SURE, (own < _CUT) & (common < _CORE))


def kept(tokens: np.ndarray, cover: np.ndarray, model: np.ndarray) -> np.ndarray | float:
    """For each patch of `cover`, from 0 on a companion to 1. Some of the figure always stays."""
    if not model.size:
        return 1
    own = predicted(tokens, model).reshape(cover.shape)
    best = float(np.quantile(own[cover >= min(_INSIDE, cover.max())], 0.85))
    return np.clip(0.5 + (own - min(_CUT, best - _RAMP / 2)) / _RAMP, 0, 1)


def _separating(tokens: np.ndarray, own: np.ndarray, companion: np.ndarray) -> np.ndarray:
    figures = zip(tokens, own | companion, ~companion, strict=True)
    return regression(((each[known], ours[known]) for each, known, ours in figures), _PENALTY)


def _matched(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How common each patch is, against its figure's commonest, and its demand by each witness.

    Demand is how many of the witness's patches take this one for their match. It stays near 1 on
    the body of an odd breed, though that is as uncommon as a companion.
    """
    witnesses = tokens[:_WITNESSES]
    bank, count = witnesses.reshape(-1, tokens.shape[2]), len(witnesses) - 1
    common, demand = [], []
    for index, figure in enumerate(tokens):
        cosines = (figure @ bank.T).reshape(_PATCHES, -1, _PATCHES)
        cosines = np.delete(cosines, min(index, count), axis=1)
        worse = np.sort(cosines.max(axis=2))[:, count // 10 : 2 * count // 5 + 1].mean(axis=1)
        common.append(worse / max(1e-3, np.quantile(worse, 0.85)))
        votes = np.exp((cosines - cosines.max(axis=0)) / _SOFTNESS)
        demand.append((votes / votes.sum(axis=0)).sum(axis=2))
    return np.array(common), np.array(demand)


def _uncommon_kinds(tokens: np.ndarray, common: np.ndarray) -> _Kinds:
    """Grown from uncommon patches, by how they differ from the core of their own figure."""
    core = common >= np.minimum(_CORE, common.max(axis=1, keepdims=True))
    cores = tokens.mean(axis=1, where=core[..., None])
    patches = tokens.reshape(common.size, -1)
    uncommon = np.argsort(common.ravel(), kind="stable")[: common.size // 4]
    directions = patches[uncommon[:: len(uncommon) // _KINDS]] - cores.mean(axis=0)
    for refinements_left in range(_REFINEMENTS)[::-1]:
        scores = directions @ patches.T
        levels = np.quantile(scores, 1 - _KIND_SHARE, axis=1, method="lower")
        members = scores >= levels[:, None]
        if refinements_left:
            weights = members.astype(np.float32)
            directions = weights @ patches - weights.reshape(-1, *common.shape).sum(axis=2) @ cores
    return _Kinds(directions, levels, members.reshape(-1, *common.shape))


def _least_demand(kinds: _Kinds, demand: np.ndarray) -> np.ndarray:
    """Each kind's demand a patch, by the witnesses that want it least."""
    by_witness = kinds.members.swapaxes(0, 1).astype(np.float32) @ demand
    least = np.quantile(by_witness, 0.2, axis=2, method="lower")
    return least.sum(axis=0) / kinds.members.sum(axis=(1, 2))


def _exposure(kinds: _Kinds, scenes: Sequence[Scene], covers: Sequence[np.ndarray]) -> np.ndarray:
    """The share of each kind's outline that meets the background, not the rest of its figure."""
    shares = []
    for scene, cover in zip(scenes, covers, strict=True):
        figure = (cover > _INSIDE)[..., None]
        shown = figure & (scene.tokens @ kinds.directions.T >= kinds.levels).reshape(
            *scene.grid, -1
        )
        outer, outline = (
            (shown * _neighbours(side)).sum(axis=(0, 1)) for side in (~figure, ~shown)
        )
        shares.append(outer / np.maximum(1, outline))
    return kinds.mean(np.transpose(shares)[..., None])


def _neighbours(mask: np.ndarray) -> np.ndarray:
    """How many of each patch's four neighbours are in the mask."""
    counts = cv2.filter2D(mask.view(np.uint8), -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
    return counts.reshape(mask.shape)
