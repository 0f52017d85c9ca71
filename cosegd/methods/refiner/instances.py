"""Divide a mask into its objects: cut it into SAM's answers to points, then join parts of one."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cosegd.image.labels import nearest_label
from cosegd.image.pieces import numbered_pieces
from cosegd.methods.refiner.choice import Candidates, area, as_bits, as_mask, cover
from cosegd.methods.semantic.patches import unit

MOST_INSTANCES = 255


@dataclass(frozen=True)
class Separating:
    least_inside: float = 0.6  # the share of an answer that lies in the mask, for it to count
    quality_power: float = 3
    least_gain: float = 0.02  # for an answer to become a fragment
    holds: float = 0.7  # an answer with this share of a fragment holds it
    # Two fragments are joined where the weighted sum of three signs is above `joining`.
    affinity_weight: float = 14
    prior_votes: float = 0.5  # against affinity, so that one poor answer shows none
    whole_weight: float = 3.5
    token_weight: float = 9
    joining: float = 3
    least_size: float = 0.1  # against the largest instance: a smaller one joins its neighbour


class Patches(NamedTuple):
    tokens: np.ndarray  # (patches, width), at unit length
    of_cells: np.ndarray  # on the grid of SAM's answers: the patch that each cell lies in


def separated(
    mask: np.ndarray,
    answers: Candidates,
    to_points: np.ndarray,
    patches: Patches,
    settings: Separating,
) -> np.ndarray:
    """Number the mask's cells from 1. `to_points` says which of the answers a point prompted."""
    masks = answers.masks & (target := as_bits(mask))
    inside = area(masks) / np.maximum(area(answers.masks), 1)
    quality = answers.quality * (inside > settings.least_inside)
    weights = quality**settings.quality_power * inside**2 * to_points
    labels = np.zeros(mask.shape, np.uint8)
    for number, k in enumerate(cover(masks, weights, target, settings.least_gain), 1):
        labels[as_mask(masks[k], mask.shape) & (labels == 0)] = number
    fragments = _one_hot(_filled(labels, mask))
    if len(fragments) == 1:
        return mask.astype(np.uint8)
    held = area(as_bits(fragments.reshape(-1, *mask.shape) > 0)[:, None] & masks)
    groups = _joined(fragments, held, quality, answers.quality**2 * to_points, patches, settings)
    objects = groups @ fragments
    areas = objects.sum(axis=1)
    objects = objects[areas >= settings.least_size * areas.max()]
    labels = (np.arange(1, len(objects) + 1) @ objects).astype(np.uint8).reshape(mask.shape)
    return nearest_label(labels) * mask


def agreements_of(labels: np.ndarray, answers: Candidates, ours: np.ndarray) -> np.ndarray:
    """In 0..1: how well SAM's best answer fits each instance, and how much of it the recipe had."""
    instances = as_bits(labels == np.arange(1, int(labels.max()) + 1)[:, None, None])
    overlaps = area(instances[:, None] & answers.masks) / area(instances[:, None] | answers.masks)
    had = area(instances & as_bits(ours)) / area(instances)
    return np.asarray((overlaps * answers.quality).max(axis=1) * had)


def _filled(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Cells with no label join the nearest in their piece. A piece with none is a fragment."""
    pieces, filled = numbered_pieces(mask, specks=True), labels.copy()
    count = int(labels.max())
    for number in range(1, min(int(pieces.max()), MOST_INSTANCES - count) + 1):
        piece = pieces == number
        found = np.unique(labels[piece])
        if (found := found[found > 0]).size > 1:
            filled[piece] = nearest_label(labels * piece)[piece]
        else:
            filled[piece] = found[0] if found.size else count + number
    return filled


def _one_hot(labels: np.ndarray) -> np.ndarray:
    """(labels that occur, cells)."""
    numbers = 1 + np.flatnonzero(np.bincount(labels.ravel())[1:])
    return (labels.ravel() == numbers[:, None]).astype(np.float32)


def _joined(
    fragments: np.ndarray,
    held: np.ndarray,
    quality: np.ndarray,
    votes: np.ndarray,
    patches: Patches,
    settings: Separating,
) -> np.ndarray:
    """(objects, fragments), one-hot. The likeliest pair is joined first.

    `held` is (fragments, answers), the cells that they share. The signs of one object are:

    - affinity: points whose answers hold one fragment also give the other;
    - a whole: some good answer holds both;
    - tokens: their closest patches are more alike than their means. Parts of one object differ
      but run into each other, while two objects of one class are alike all over. Between
      fragments that do not touch, this sign can only count against joining.
    """
    used, cells = np.unique(patches.of_cells, return_inverse=True)
    tokens = patches.tokens[used]
    counts = np.array([np.bincount(cells.ravel(), fragment) for fragment in fragments])
    shares = counts / np.bincount(cells.ravel())
    owned = shares >= np.minimum(0.5, shares.max(axis=1, keepdims=True))
    nearest = np.array([(tokens[own] @ tokens.T).max(axis=0) for own in owned])
    closest = np.array([nearest[:, own].max(axis=1) for own in owned])
    areas, sums = counts.sum(axis=1), counts @ tokens
    planes = fragments.reshape(-1, *patches.of_cells.shape)
    touch = np.array([cv2.dilate(plane, np.ones((3, 3))).ravel() for plane in planes]) @ fragments.T
    groups = np.eye(len(fragments), dtype=np.float32)
    while len(groups) > 1:
        inside, means = groups @ held / (groups @ areas)[:, None], unit(groups @ sums)
        both, either = np.minimum(inside, inside[:, None]), np.maximum(inside, inside[:, None])
        running_on = np.minimum(closest - means @ means.T, groups @ touch @ groups.T)
        evidence = (
            settings.affinity_weight * (both @ votes) / (either @ votes + settings.prior_votes)
            + settings.whole_weight * ((both > settings.holds) * quality).max(axis=2)
            + settings.token_weight * running_on
        )
        np.fill_diagonal(evidence, -np.inf)
        a, b = np.unravel_index(evidence.argmax(), evidence.shape)
        if evidence[a, b] < settings.joining:
            break
        groups[a] += groups[b]
        closest[a] = closest[:, a] = np.maximum(closest[a], closest[b])
        groups, closest = np.delete(groups, b, 0), np.delete(np.delete(closest, b, 0), b, 1)
    return groups
