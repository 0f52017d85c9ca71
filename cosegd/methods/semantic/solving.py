"""From a class model to the masks of a group of images."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse

from cosegd.image.pieces import without_specks
from cosegd.methods.common.seeded import Block, solve_seeded
from cosegd.methods.common.smoothing import enlarged, full_size_mask
from cosegd.methods.semantic.appearance import pixel_seed, smoothed
from cosegd.methods.semantic.class_model import ClassModel, Verdict, raised
from cosegd.methods.semantic.confidence import confidence
from cosegd.methods.semantic.links import mutual_links
from cosegd.methods.semantic.scene import Scene, fitted
from cosegd.methods.semantic.settings import SCORING, Fitting, Solving
from cosegd.methods.semantic.thin_structures import trace
from cosegd.methods.stages import Member, Outcome


class _Image(NamedTuple):
    scene: Scene
    shape: tuple[int, int]  # the full size
    rgb: np.ndarray  # at the refinement's size
    seed: np.ndarray  # y, at that size
    verdict: Verdict


def solve(
    members: Sequence[Member], model: ClassModel, fitting: Fitting, settings: Solving
) -> Iterator[Outcome]:
    images = [_seeded(member, model, fitting, settings) for member in members]
    blocks = [_block(image, settings) for image in images]
    solutions = solve_seeded(blocks, _links(images, blocks))
    for image, x in zip(images, solutions, strict=True):
        coarse, _, present = image.verdict
        score = _refined(image, x)
        trust = confidence(coarse, score) if present else 0
        if settings.tracing:
            score[trace(score > 0, coarse, image.rgb, fitting.sure[0], settings.tracing)] = 0.5
        yield Outcome({"mask": without_specks(full_size_mask(score, image.shape))}, trust, present)


def _seeded(member: Member, model: ClassModel, fitting: Fitting, settings: Solving) -> _Image:
    scene, picture = Scene(member.description), member.picture()
    rgb, verdict = fitted(picture, settings.side), model.judge(scene, fitting)
    blurred = cv2.blur(verdict.foreground, (SCORING.halo,) * 2)
    foreground = raised(verdict.foreground + settings.sharpening * (verdict.foreground - blurred))
    seed = pixel_seed(foreground, scene.mid_features, rgb, settings.cut)
    if not cv2.meanStdDev(rgb)[1].any():
        seed[:] = -1  # one colour shows nothing, though position makes its tokens differ
    return _Image(scene, picture.shape, rgb, seed, verdict)


def _block(image: _Image, settings: Solving) -> Block:
    hierarchy = image.scene.hierarchy
    y = hierarchy.means(enlarged(image.seed, hierarchy.leaves.shape))
    return Block(image.scene.affinity, hierarchy.averaging, settings.unary_weight * _mass(image), y)


def _mass(image: _Image) -> np.ndarray:
    """M: each region's area, in leaves."""
    hierarchy = image.scene.hierarchy
    return hierarchy.areas * hierarchy.leaf_count / hierarchy.leaves.size


def _links(images: Sequence[_Image], blocks: Sequence[Block]) -> sparse.csr_array:
    """They join the layer below the top."""
    descriptors, weights, firsts, size = [], [], [], 0
    for image, block in zip(images, blocks, strict=True):
        if image.verdict.present and len(images) > 1:
            layer = max(0, len(image.scene.hierarchy.layers) - 2)
            regions = image.scene.hierarchy.layer(layer)
            descriptors.append(image.scene.descriptors(layer))
            weights.append(_mass(image)[regions])
            firsts.append(size + regions.start)
        size += len(block.seed)
    return mutual_links(descriptors, weights, firsts, size)


def _refined(image: _Image, x: np.ndarray) -> np.ndarray:
    """Positive on the object. One that is too small for the regions keeps its seed."""
    regional = enlarged(x.astype(np.float32).take(image.scene.hierarchy.leaves), image.rgb.shape)
    score = smoothed((image.seed + regional) / 2, image.rgb)
    return score if score.max() > 0 else image.seed
