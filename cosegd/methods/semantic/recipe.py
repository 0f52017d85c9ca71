"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosegd.errors import UsageError
from cosegd.image.picture import Picture
from cosegd.methods.options import Options
from cosegd.methods.recipe import Recipe
from cosegd.methods.semantic import class_model, fitting, reference, solving
from cosegd.methods.semantic.class_model import ClassModel
from cosegd.methods.semantic.scene import Scene, embedded, regions
from cosegd.methods.semantic.settings import (
    PRESETS,
    SCORING,
    STORAGE,
    Describing,
    Embedding,
    Fitting,
    Solving,
)
from cosegd.methods.stages import Arrays, Guidance, ImageStage, Member, Outcome
from cosegd.models.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.models.weights import source_for


@dataclass(frozen=True)
class Semantic(Recipe):
    name = "semantic"
    fit_arrays = ("tokens", "textures", "attention", "summary", "thumbnail")

    backbones: tuple[Backbone, ...]
    embedding: Embedding
    describing: Describing
    fitting: Fitting
    solving: Solving
    group_size: int = 15
    reference: bool = True
    fit_sample: int = 2000  # the fit reads on past `fitting.images` only to replace near-copies
    read_side: int = 500

    @property
    def reference_size(self) -> int:
        return self.fitting.images if self.reference else 0

    @property
    def corrections_used(self) -> int:
        return self.fitting.images

    def embed_settings(self) -> dict[str, Any]:
        networks = {"graph": GRAPH_VERSION, "weights": [each.weights for each in self.backbones]}
        return {"version": 5, **networks, **asdict(self.embedding), **asdict(STORAGE)}

    def describe_settings(self) -> dict[str, Any]:
        return {"version": 4, "edge": SCORING.edge, **asdict(self.describing)}

    def fit_settings(self) -> dict[str, Any]:
        return {
            "version": 9,
            "reference": self.reference,
            **asdict(self.fitting),
            "scoring": asdict(SCORING),
        }

    def solve_settings(self) -> dict[str, Any]:
        return {"version": 14, "group_size": self.group_size, **asdict(self.solving)}

    def files(self) -> tuple[Path, ...]:
        return tuple(each.graph for each in self.backbones)

    def image_stages(self) -> tuple[ImageStage, ...]:
        """Only "embed" runs a network."""
        return (
            ImageStage(
                name="embed",
                settings=self.embed_settings(),
                files=self.files(),
                warm_up=self.warm_up,
                work=self._embed_each,
            ),
            ImageStage(
                name="describe",
                settings=self.describe_settings(),
                warm_up=self.warm_up,
                work=self._regions_of_each,
            ),
        )

    def embed(self, picture: Picture) -> Arrays:
        return next(self._embed_each([Member("", {}, lambda: picture)]))

    def describe(self, picture: Picture) -> Arrays:
        arrays = self.embed(picture)
        return {**arrays, **regions(Scene(arrays), picture, self.describing)}

    def _embed_each(self, members: Sequence[Member]) -> Iterator[Arrays]:
        pictures = [member.picture() for member in members]
        found = (each.tokens(pictures, self.embedding.patches) for each in self.backbones)
        return (embedded(tokens, self.embedding) for tokens in zip(*found, strict=True))

    def _regions_of_each(self, members: Sequence[Member]) -> Iterator[Arrays]:
        return (regions(Scene(m.description), m.picture(), self.describing) for m in members)

    def as_reference(self, description: Arrays) -> Arrays:
        return reference.reduced(Scene(description), self.fitting)

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        return fitting.fit(
            (Scene(sample[key]) for key in sample), guidance, self.fitting
        ).to_arrays()

    def match(self, description: Arrays, models: Sequence[Arrays]) -> np.ndarray:
        return class_model.match(Scene(description), models, self.fitting)

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        return solving.solve(members, ClassModel.from_arrays(model), self.fitting, self.solving)


def build(options: Options) -> Recipe:
    options.reject("semantic", "parts", "literal")
    if (name := options.preset or "default") not in PRESETS:
        raise UsageError(f"unknown preset {name!r}: choose from {', '.join(PRESETS)}")
    preset = PRESETS[name]
    sources = (source_for(wanted, options.weights) for wanted in preset.weights)
    backbones = (prepare(source, preset.embedding.precision) for source in sources)
    return Semantic(
        tuple(dict.fromkeys(backbones)),  # `--weights` may put one model in the place of both
        preset.embedding,
        preset.describing,
        preset.fitting,
        preset.solving,
        group_size=options.group_size or Semantic.group_size,
        reference=options.reference != "none",
    )
