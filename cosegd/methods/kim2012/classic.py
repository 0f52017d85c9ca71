"""The 2012 paper's features with the seeded solve: the best that needs no pretrained model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.common.seeded import Block, solve_seeded
from cosegd.methods.common.smoothing import full_size_mask, smooth_along_edges
from cosegd.methods.kim2012.affinities import layer_constraints, with_floor
from cosegd.methods.kim2012.contours import to_lab
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.priors import object_prior, standardised
from cosegd.methods.kim2012.region_links import group_links, mean_square
from cosegd.methods.kim2012.weightless import GROUP_SIZE, WORKING_SIDE, Weightless
from cosegd.methods.options import Options
from cosegd.methods.recipe import Arrays, Member, Outcome, Recipe

_PULL = 4  # mu, where M is a region's share of the image
_LEAST_AREA = 0.004  # in M: eq. 2 gives a tiny object edges as strong as any, which would erase it
_SEED_SLOPE = 0.8
_SEED_LEVEL = 0.3  # the standardised prior at which a seed turns positive
_VOTE_WEIGHT = 0.7
_VOTE_SHARPNESS = 3
_PIXEL_SHARE = 0.3
_SURE, _POSSIBLE = 0.3, -0.1  # confidence is the area above one score over that above the other


@dataclass(frozen=True)
class Classic(Weightless):
    name = "classic"

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 2, "group_size": self.group_size}

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        images = [Regions.from_arrays(each.description, model["region_words"]) for each in members]
        pixels, shapes = zip(*map(_working_copy, members), strict=True)
        for score, shape in zip(scores(images, pixels), shapes, strict=True):
            confidence = (score > _SURE).sum() / max(1, (score > _POSSIBLE).sum())
            yield Outcome({"mask": full_size_mask(score, shape)}, float(confidence))


def scores(images: Sequence[Regions], pixels: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Each image is solved alone, the links carry those answers round, and it is solved again."""
    priors = [object_prior(image, to_lab(rgb)) for image, rgb in zip(images, pixels, strict=True)]
    blocks = [_block(image, prior) for image, prior in zip(images, priors, strict=True)]
    solved = solve_seeded(blocks, None)
    if len(images) > 1:
        for index, vote in enumerate(votes(images, solved)):
            seed = _seed(priors[index] + _VOTE_WEIGHT * vote, images[index].hierarchy)
            blocks[index] = replace(blocks[index], seed=seed)
        solved = solve_seeded(blocks, None)
    for image, rgb, x in zip(images, pixels, solved, strict=True):
        yield _refined(x[image.hierarchy.leaves], rgb)


def votes(images: Sequence[Regions], solved: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each leaf: how far above their own image's mean the regions linked to it lie."""
    R = group_links(images, [1] * len(images), lambda each: mean_square(each) / _VOTE_SHARPNESS)
    areas = [image.hierarchy.areas / image.hierarchy.leaves.size for image in images]
    above = [x - np.average(x, weights=own) for x, own in zip(solved, areas, strict=True)]
    weights = np.sqrt(np.concatenate(areas))
    support = R @ weights
    # A region that resembles nothing gets a faint vote, and not that of its one weak link.
    faint = 0.2 * support[support > 0].mean() if support.any() else 1
    voted = R @ (weights * np.concatenate(above)) / (support + faint)
    pieces = np.split(voted, np.cumsum([len(x) for x in solved])[:-1])
    return [image.hierarchy.members.T @ x for image, x in zip(images, pieces, strict=True)]


def _working_copy(member: Member) -> tuple[np.ndarray, tuple[int, int]]:
    picture = member.picture()
    return picture.fitted(WORKING_SIDE), picture.shape


def _block(image: Regions, prior: np.ndarray) -> Block:
    hierarchy = image.hierarchy
    W = with_floor(image.affinity, hierarchy)
    pull = _PULL * np.maximum(hierarchy.areas / hierarchy.leaves.size, _LEAST_AREA)
    return Block(W, layer_constraints(hierarchy), pull, _seed(prior, hierarchy))


def _seed(prior: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    seed = _SEED_SLOPE * (standardised(prior, hierarchy) - _SEED_LEVEL)
    return hierarchy.averaging @ np.clip(seed, -1, 1)


def _refined(score: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """Each pixel leans towards the score of all that share its colour, which frees thin parts."""
    cells = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) // np.array([16, 4, 4]) @ [64 * 64, 64, 1]
    sides = np.clip(2 * score, -1, 1)
    of_colour = np.bincount(cells.ravel(), sides.ravel()) / (np.bincount(cells.ravel()) + 1)
    mixed = (1 - _PIXEL_SHARE) * score + _PIXEL_SHARE * of_colour[cells]
    return smooth_along_edges(mixed, rgb, 2000, 5)


def build(options: Options) -> Recipe:
    options.reject("classic", "weights", "preset", "parts", "literal")
    return Classic(options.group_size or GROUP_SIZE)
