"""The 2012 paper's features with the seeded solve: the best that needs no pretrained model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import cv2
import numpy as np

from cosegd.methods.common.hierarchy import Hierarchy
from cosegd.methods.common.seeded import Block, solve_seeded
from cosegd.methods.common.smoothing import full_size_mask, smooth_along_edges
from cosegd.methods.kim2012.affinities import with_floor
from cosegd.methods.kim2012.contours import to_lab
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.priors import object_prior, standardised
from cosegd.methods.kim2012.region_links import group_links, mean_square
from cosegd.methods.kim2012.settings import Seeding
from cosegd.methods.kim2012.weightless import Weightless
from cosegd.methods.options import Options
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Member, Outcome


@dataclass(frozen=True)
class Classic(Weightless):
    name = "classic"

    seeding: Seeding = Seeding()

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 3, "group_size": self.group_size, **asdict(self.seeding)}

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        images = self.regions(members, model)
        pixels, shapes = zip(*map(self._working_copy, members), strict=True)
        for score, shape in zip(scores(images, pixels, self.seeding), shapes, strict=True):
            sure, possible = score > self.seeding.sure, score > self.seeding.possible
            confidence = sure.sum() / max(1, possible.sum())
            yield Outcome({"mask": full_size_mask(score, shape)}, float(confidence))

    def _working_copy(self, member: Member) -> tuple[np.ndarray, tuple[int, int]]:
        picture = member.picture()
        return picture.fitted(self.read_side), picture.shape


def scores(
    images: Sequence[Regions], pixels: Sequence[np.ndarray], settings: Seeding
) -> Iterator[np.ndarray]:
    """Each image is solved alone, the links carry those answers round, and it is solved again."""
    priors = [
        object_prior(image, to_lab(rgb), settings.prior)
        for image, rgb in zip(images, pixels, strict=True)
    ]
    blocks = [_block(image, prior, settings) for image, prior in zip(images, priors, strict=True)]
    solved = solve_seeded(blocks, None)
    if len(images) > 1:
        for index, vote in enumerate(votes(images, solved, settings)):
            prior = priors[index] + settings.vote_weight * vote
            seed = _seed(prior, images[index].hierarchy, settings)
            blocks[index] = replace(blocks[index], seed=seed)
        solved = solve_seeded(blocks, None)
    for image, rgb, x in zip(images, pixels, solved, strict=True):
        yield _refined(x[image.hierarchy.leaves], rgb, settings)


def votes(
    images: Sequence[Regions], solved: Sequence[np.ndarray], settings: Seeding
) -> list[np.ndarray]:
    """For each leaf: how far above their own image's mean the regions linked to it lie."""

    def sigma(distances: np.ndarray) -> float:
        return mean_square(distances) / settings.vote_sharpness

    R = group_links(images, [1] * len(images), sigma, settings.kept_links)
    areas = [image.hierarchy.areas / image.hierarchy.leaves.size for image in images]
    above = [x - np.average(x, weights=own) for x, own in zip(solved, areas, strict=True)]
    weights = np.sqrt(np.concatenate(areas))
    support = R @ weights
    # A region that resembles nothing gets a faint vote, and not that of its one weak link.
    faint = settings.faint_support * support[support > 0].mean() if support.any() else 1
    voted = R @ (weights * np.concatenate(above)) / (support + faint)
    pieces = np.split(voted, np.cumsum([len(x) for x in solved])[:-1])
    return [image.hierarchy.members.T @ x for image, x in zip(images, pieces, strict=True)]


def _block(image: Regions, prior: np.ndarray, settings: Seeding) -> Block:
    hierarchy = image.hierarchy
    W = with_floor(image.affinity, hierarchy, settings.border_floor)
    unary = settings.unary_weight * np.maximum(
        hierarchy.areas / hierarchy.leaves.size, settings.least_area
    )
    return Block(W, hierarchy.averaging, unary, _seed(prior, hierarchy, settings))


def _seed(prior: np.ndarray, hierarchy: Hierarchy, settings: Seeding) -> np.ndarray:
    seed = settings.seed_slope * (standardised(prior, hierarchy) - settings.seed_level)
    return hierarchy.averaging @ np.clip(seed, -1, 1)


def _refined(score: np.ndarray, rgb: np.ndarray, settings: Seeding) -> np.ndarray:
    """Each pixel leans towards the score of all that share its colour, which frees thin parts."""
    cells = (
        cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) // np.array(settings.colour_cell) @ [64 * 64, 64, 1]
    )
    sides = np.clip(settings.colour_gain * score, -1, 1)
    of_colour = np.bincount(cells.ravel(), sides.ravel()) / (np.bincount(cells.ravel()) + 1)
    mixed = (1 - settings.colour_share) * score + settings.colour_share * of_colour[cells]
    return smooth_along_edges(mixed, rgb, settings.smoothing, settings.smoothing_colour_scale)


def build(options: Options) -> Recipe:
    options.reject("classic", "weights", "preset", "parts", "literal")
    return Classic(options.group_size or Classic.group_size)
