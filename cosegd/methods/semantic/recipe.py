"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import sparse

from cosegd.errors import UsageError
from cosegd.image.picture import Picture
from cosegd.methods.common.seeded import Block, solve_seeded
from cosegd.methods.common.smoothing import enlarged, full_size_mask, smooth_along_edges
from cosegd.methods.options import Options
from cosegd.methods.recipe import Arrays, Guidance, Member, Outcome, Recipe
from cosegd.methods.semantic import class_model
from cosegd.methods.semantic.appearance import pixel_seed
from cosegd.methods.semantic.class_model import ClassModel
from cosegd.methods.semantic.confidence import confidence
from cosegd.methods.semantic.links import mutual_links
from cosegd.methods.semantic.patches import restored, unit
from cosegd.methods.semantic.scene import Scene, describe, textures_of
from cosegd.methods.semantic.thin_structures import trace_limbs
from cosegd.methods.semantic.zoomed_crop import box_around, mirrored_crop
from cosegd.models.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.models.backbone.tokens import tokens_of
from cosegd.models.weights import SMALL

_LINKED_LAYER = 2
_CLOSER_SHARE = 0.8  # of the second look, against the first
_LEAST_PEAK = 0.3  # how far above the cut an image's best pixel always is


@dataclass(frozen=True)
class Describing:
    patches: int = 640
    side: int = 256  # pixels
    leaves: int = 600


@dataclass(frozen=True)
class Solving:
    side: int = 400  # of the refinement, in pixels
    cut: float = 0.41  # the share of a patch at which its seed is 0
    texture_share: float = 0.2
    colour_share: float = 0.1
    closer_patches: int = 0  # of a second look at the object
    pull: float = 0.1  # mu
    link_strength: float = 10  # of R, against mu M
    graph_share: float = 0.45  # of the solution x, against the pixels' own seed
    smoothing: float = 400
    limbs: bool = True


PRESETS = {
    "fast": (Describing(340, 160, 300), Solving(side=256, cut=0.43, smoothing=300)),
    "default": (Describing(), Solving()),
    "best": (Describing(), Solving(500, 0.44, closer_patches=1400, graph_share=0.3, smoothing=300)),
}


class _Image(NamedTuple):
    scene: Scene
    shape: tuple[int, int]  # the full size
    rgb: np.ndarray  # at the refinement's size
    seed: np.ndarray  # y, at that size
    extent: np.ndarray  # on the patches
    present: bool


@dataclass(frozen=True)
class Semantic(Recipe):
    name = "semantic"
    fit_arrays = ("tokens", "textures", "attention", "thumbnail")

    backbone: Backbone
    describing: Describing
    solving: Solving
    group_size: int = 15
    fit_sample: int = 100
    read_side: int = 500

    def describe_settings(self) -> dict[str, Any]:
        backbone = {"graph": GRAPH_VERSION, "weights": self.backbone.weights}
        return {"version": 2, **backbone, **asdict(self.describing)}

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 6, "group_size": self.group_size, **asdict(self.solving)}

    def files(self) -> tuple[Path, ...]:
        return (self.backbone.graph,)

    def describe(self, picture: Picture) -> Arrays:
        tokens = tokens_of(self.backbone.graph, picture, self.describing.patches)
        return describe(tokens, picture.fitted(self.describing.side), self.describing.leaves)

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        return class_model.fit([Scene(arrays) for arrays in sample.values()]).to_arrays()

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        learnt = ClassModel.from_arrays(model)
        images = [self._seeded(member, learnt) for member in members]
        blocks = [self._block(image) for image in images]
        solutions = solve_seeded(blocks, self._links(images, blocks))
        for image, x in zip(images, solutions, strict=True):
            score = self._refined(image, x)
            trust = confidence(image.extent, score) if image.present else 0
            if self.solving.limbs:
                score[trace_limbs(score > 0, image.extent, image.rgb)] = 0.5
            yield Outcome({"mask": full_size_mask(score, image.shape)}, trust, image.present)

    def _seeded(self, member: Member, learnt: ClassModel) -> _Image:
        scene, picture = Scene(member.description), member.picture()
        rgb = picture.fitted(self.solving.side)
        extent, cover, present = learnt.judge(scene)
        seed = self._seed(cover, scene.textures, rgb)
        if all(np.ptp(channel) == 0 for channel in cv2.split(rgb)):
            seed[:] = -1  # one colour shows nothing, though position makes its tokens differ
        elif self.solving.closer_patches:
            box = box_around(cover, rgb.shape)
            crop = mirrored_crop(picture, box, rgb.shape)
            seed[box] += _CLOSER_SHARE * (self._closer_seed(crop, rgb[box], learnt) - seed[box])
        return _Image(scene, picture.shape, rgb, seed, extent, present)

    def _closer_seed(self, mirrored: Picture, rgb: np.ndarray, learnt: ClassModel) -> np.ndarray:
        tokens = tokens_of(self.backbone.graph, mirrored, self.solving.closer_patches)
        patches, textures = unit(tokens.patches[:, ::-1]), textures_of(tokens)[:, ::-1]
        cover = learnt.cover(patches)
        return self._seed(cover, restored(textures), rgb)

    def _seed(self, cover: np.ndarray, textures: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        return pixel_seed(
            cover,
            textures,
            rgb,
            cut=self.solving.cut,
            texture_share=self.solving.texture_share,
            colour_share=self.solving.colour_share,
        )

    def _block(self, image: _Image) -> Block:
        hierarchy = image.scene.hierarchy
        mass = hierarchy.areas * hierarchy.leaf_count / hierarchy.leaves.size
        y = hierarchy.means(enlarged(image.seed, hierarchy.leaves.shape))
        return Block(image.scene.affinity, hierarchy.constraints(), self.solving.pull * mass, y)

    def _links(self, images: Sequence[_Image], blocks: Sequence[Block]) -> sparse.csr_array:
        descriptors, weights, firsts, size = [], [], [], 0
        for image, block in zip(images, blocks, strict=True):
            if image.present and len(images) > 1:
                layer = min(_LINKED_LAYER, len(image.scene.hierarchy.layers) - 1)
                regions = image.scene.hierarchy.layer(layer)
                descriptors.append(image.scene.descriptors(layer))
                weights.append(self.solving.link_strength * block.pull[regions])
                firsts.append(size + regions.start)
            size += len(block.seed)
        return mutual_links(descriptors, weights, firsts, size)

    def _refined(self, image: _Image, x: np.ndarray) -> np.ndarray:
        """Positive on the object. An object that smoothing would drown keeps its strongest part."""
        regional = enlarged(x.astype(np.float32)[image.scene.hierarchy.leaves], image.rgb.shape)
        score = image.seed + self.solving.graph_share * (regional - image.seed)
        score = smooth_along_edges(score, image.rgb, self.solving.smoothing)
        if image.seed.max() > 0 and (peak := score.max()) < _LEAST_PEAK:
            score = (score + 1) * (1 + _LEAST_PEAK) / (peak + 1) - 1
        return score


def build(options: Options) -> Recipe:
    options.reject("semantic", "parts", "literal")
    if (preset := options.preset or "default") not in PRESETS:
        raise UsageError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    backbone = prepare(options.weights or SMALL)
    return Semantic(backbone, *PRESETS[preset], options.group_size or Semantic.group_size)
