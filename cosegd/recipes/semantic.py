"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import sparse

from cosegd.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.backbone.tokens import tokens_of
from cosegd.backbone.weights import SMALL
from cosegd.coseg import class_model
from cosegd.coseg.appearance import pixel_seed
from cosegd.coseg.class_model import PRESENT, ClassModel
from cosegd.coseg.limbs import trace_limbs
from cosegd.coseg.links import mutual_links
from cosegd.coseg.refinement import enlarged, full_size_mask, smooth_along_edges
from cosegd.coseg.seeded import Block, solve_seeded
from cosegd.datasets.picture import Picture
from cosegd.errors import UsageError
from cosegd.recipes import Options
from cosegd.recipes.base import Arrays, Member, Outcome, Recipe
from cosegd.regions.scene import Scene, describe


@dataclass(frozen=True)
class Describing:
    patches: int = 640
    side: int = 256  # of the hierarchy, in pixels
    leaves: int = 600


@dataclass(frozen=True)
class Solving:
    side: int = 400  # of the refinement, in pixels
    cut: float = 0.42
    texture_share: float = 0.2
    colour_share: float = 0.1
    pull: float = 0.1  # mu
    link_strength: float = 10  # R, against mu M
    graph_share: float = 0.5  # of the solution x, against the pixels' own seed
    smoothing: float = 500
    limbs: bool = True


PRESETS = {
    "fast": (Describing(300, 160, 300), Solving(side=256, smoothing=200)),
    "default": (Describing(), Solving()),
    "best": (Describing(1300, 400, 1200), Solving(side=500)),
}


@dataclass(frozen=True)
class Semantic(Recipe):
    name = "semantic"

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
        return {"version": 2, "group_size": self.group_size, **asdict(self.solving)}

    def files(self) -> tuple[Path, ...]:
        return (self.backbone.graph,)

    def describe(self, picture: Picture) -> Arrays:
        tokens = tokens_of(self.backbone.graph, picture, self.describing.patches)
        return describe(tokens, picture.fitted(self.describing.side), self.describing.leaves)

    def fit(self, sample: Mapping[str, Arrays]) -> Arrays:
        return asdict(class_model.fit([Scene(arrays) for arrays in sample.values()]))

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        S, learnt = self.solving, ClassModel(**model)
        scenes = [Scene(member.description) for member in members]
        pictures = [member.picture() for member in members]
        rgbs = [picture.fitted(S.side) for picture in pictures]
        seeds = [
            pixel_seed(
                learnt.cover(s.tokens).reshape(s.grid),
                s.textures,
                rgb,
                cut=S.cut,
                texture_share=S.texture_share,
                colour_share=S.colour_share,
            )
            for s, rgb in zip(scenes, rgbs, strict=True)
        ]
        blocks = [self._block(scene, seed) for scene, seed in zip(scenes, seeds, strict=True)]
        solved = solve_seeded(blocks, self._links(scenes, blocks))
        for scene, picture, rgb, seed, x in zip(scenes, pictures, rgbs, seeds, solved, strict=True):
            regional = enlarged(x.astype(np.float32)[scene.hierarchy.leaves], rgb.shape)
            score = smooth_along_edges(seed + S.graph_share * (regional - seed), rgb, S.smoothing)
            extent = learnt.extent(scene.tokens).reshape(scene.grid)
            confidence = float((score > 0.3).sum() / max(1, (score > -0.3).sum()))
            if S.limbs:
                score[trace_limbs(score > 0, extent, rgb)] = 0.5
            present = learnt.likeness(scene.tokens) >= PRESENT
            yield Outcome({"mask": full_size_mask(score, picture.shape)}, confidence, present)

    def _block(self, scene: Scene, seed: np.ndarray) -> Block:
        hierarchy = scene.hierarchy
        pull = self.solving.pull * hierarchy.areas * hierarchy.leaf_count / hierarchy.leaves.size
        y = hierarchy.means(enlarged(seed, hierarchy.leaves.shape))
        return Block(scene.affinity, hierarchy.constraints(), pull, y)

    def _links(self, scenes: Sequence[Scene], blocks: Sequence[Block]) -> sparse.csr_array:
        descriptors, weights, firsts, size = [], [], [], 0
        for scene, block in zip(scenes, blocks, strict=True):
            layer = min(2, len(scene.hierarchy.layers) - 1)
            regions = scene.hierarchy.layer(layer)
            descriptors.append(scene.descriptors(layer))
            weights.append(self.solving.link_strength * block.pull[regions])
            firsts.append(size + regions.start)
            size += len(block.seed)
        return mutual_links(descriptors, weights, firsts, size)


def build(options: Options) -> Recipe:
    options.reject("semantic", "parts", "literal")
    if (preset := options.preset or "default") not in PRESETS:
        raise UsageError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    backbone = prepare(options.weights or SMALL)
    return Semantic(backbone, *PRESETS[preset], options.group_size or Semantic.group_size)
