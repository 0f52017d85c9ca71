"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import sparse

from cosegd.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.backbone.tokens import tokens_of
from cosegd.backbone.weights import SMALL
from cosegd.coseg import class_model
from cosegd.coseg.links import mutual_links
from cosegd.coseg.refinement import enlarged, full_size_mask, smooth_along_edges
from cosegd.coseg.seeded import Block, solve_seeded
from cosegd.datasets.picture import Picture
from cosegd.recipes import Options
from cosegd.recipes.base import Arrays, Member, Outcome, Recipe
from cosegd.regions.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.regions.merging import superpixels, ward_layers
from cosegd.regions.patches import patch_shares, quantised, restored, unit


@dataclass(frozen=True)
class Semantic(Recipe):
    name = "semantic"

    backbone: Backbone
    group_size: int
    fit_sample: int = 100
    read_side: int = 500
    tokens: int = 600

    def describe_settings(self) -> dict[str, Any]:
        return {"version": 1, "graph": GRAPH_VERSION, "weights": self.backbone.weights}

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 1, "group_size": self.group_size}

    def files(self) -> tuple[Path, ...]:
        return (self.backbone.graph,)

    def describe(self, picture: Picture) -> Arrays:
        tokens = tokens_of(self.backbone.graph, picture, self.tokens)
        lab = cv2.cvtColor(picture.fitted(400).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
        leaves = superpixels(lab, 600)
        levels = quantised(tokens.patches)
        descriptors = unit(patch_shares(leaves, levels.shape) @ restored(levels))
        borders = shared_borders(leaves)
        features = np.hstack([descriptors, label_means(leaves, lab) / 30])
        layers = ward_layers(features, np.bincount(leaves.ravel()), borders, (120, 40, 10))
        hierarchy = Hierarchy(leaves, layers)
        pairs = sparse.triu(hierarchy.borders(borders)).tocoo()
        colours = hierarchy.means(lab)
        gaps = np.linalg.norm(colours[pairs.row] - colours[pairs.col], axis=1)
        weights = pairs.data * max(1, borders.nnz) / max(1, borders.sum()) * np.exp(-gaps / 3)
        return {
            **hierarchy.to_arrays(),
            "tokens": levels,
            "attention": tokens.attention.mean(axis=0).astype(np.float32),
            "affinity_pairs": np.array(pairs.coords, np.uint16),
            "affinity_weights": weights.astype(np.float16),
            "summary": unit(tokens.whole),
        }

    def fit(self, sample: Mapping[str, Arrays]) -> Arrays:
        read = [(restored(d["tokens"]), d["attention"].ravel()) for d in sample.values()]
        return class_model.fit(*zip(*read, strict=True))

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        blocks, scores, descriptors, weights, firsts, size = [], [], [], [], [], 0
        for member in members:
            d = member.description
            hierarchy, tokens = Hierarchy.from_arrays(d), restored(d["tokens"])
            scores.append(class_model.score(tokens, model).reshape(d["tokens"].shape[:2]))
            seed = np.clip(4 * (enlarged(scores[-1], d["leaves"].shape) - 0.5), -1, 1)
            regions = hierarchy.starts[-1]
            half = d["affinity_weights"].astype(float), d["affinity_pairs"]
            W = sparse.csr_array(half, (regions, regions))
            pull = 0.1 * hierarchy.areas * hierarchy.leaf_count / seed.size
            blocks.append(Block(W + W.T, hierarchy.constraints(), pull, hierarchy.means(seed)))
            linked = hierarchy.layer(min(2, len(hierarchy.layers) - 1))
            shares = hierarchy.averaging[linked] @ patch_shares(d["leaves"], d["tokens"].shape)
            descriptors.append(unit(shares @ tokens))
            weights.append(10 * pull[linked])
            firsts.append(size + linked.start)
            size += regions
        solved = solve_seeded(blocks, mutual_links(descriptors, weights, firsts, size))
        for member, score, x in zip(members, scores, solved, strict=True):
            picture, leaves = member.picture(), member.description["leaves"]
            seed = np.clip(4 * (enlarged(score, leaves.shape) - 0.5), -1, 1)
            smooth = smooth_along_edges((x[leaves] + seed) / 2, picture.fitted(400))
            confidence = float((score > 0.62).sum() / max(1, (score > 0.42).sum()))
            yield Outcome({"mask": full_size_mask(smooth, picture.shape)}, confidence)


def build(options: Options) -> Recipe:
    options.reject("semantic", "parts", "literal")
    return Semantic(prepare(options.weights or SMALL), options.group_size or 15)
