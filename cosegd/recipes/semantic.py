"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosegd.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.backbone.tokens import tokens_of
from cosegd.backbone.weights import SMALL
from cosegd.coseg.refinement import enlarged, full_size_mask, smooth_along_edges
from cosegd.datasets.picture import Picture
from cosegd.recipes import Options
from cosegd.recipes.base import Arrays, Member, Outcome, Recipe


@dataclass(frozen=True)
class Semantic(Recipe):
    name = "semantic"

    backbone: Backbone
    group_size: int
    fit_sample: int = 100
    read_side: int = 500
    tokens: int = 600

    def describe_settings(self) -> dict[str, Any]:
        return {"version": 0, "graph": GRAPH_VERSION, "weights": self.backbone.weights}

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 0, "group_size": self.group_size}

    def files(self) -> tuple[Path, ...]:
        return (self.backbone.graph,)

    def describe(self, picture: Picture) -> Arrays:
        tokens = tokens_of(self.backbone.graph, picture, self.tokens)
        patches = tokens.patches / np.linalg.norm(tokens.patches, axis=2, keepdims=True)
        salient = np.einsum("hrc,rcd->d", tokens.attention, patches)
        return {
            "tokens": np.rint(patches * 127).astype(np.int8),
            "summary": salient / np.linalg.norm(salient),
        }

    def fit(self, sample: Mapping[str, Arrays]) -> Arrays:
        contrasts = [d["summary"] - d["tokens"].mean(axis=(0, 1)) / 127 for d in sample.values()]
        return {"contrast": np.mean(contrasts, axis=0)}

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        for member in members:
            picture = member.picture()
            rgb = picture.fitted(400)
            score = member.description["tokens"] @ model["contrast"]
            score = (score - score.min()) / (np.ptp(score) or 1)
            seed = enlarged(np.clip(4 * (score - 0.6), -1, 1), rgb.shape)
            mask = full_size_mask(smooth_along_edges(seed, rgb), picture.shape)
            yield Outcome({"mask": mask}, float((score > 0.7).sum() / max(1, (score > 0.5).sum())))


def build(options: Options) -> Recipe:
    options.reject("semantic", "parts", "literal")
    return Semantic(prepare(options.weights or SMALL), options.group_size or 15)
