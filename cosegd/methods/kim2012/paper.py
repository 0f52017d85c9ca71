"""Kim, Li and Huang, "A Hierarchical Image Clustering Cosegmentation Framework" (CVPR 2012)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cosegd.errors import UsageError
from cosegd.methods.kim2012.cuts import literal_cut, modified_cut
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.labels import foreground, full_size_labels, shared_labels
from cosegd.methods.kim2012.settings import Cutting
from cosegd.methods.kim2012.weightless import Weightless
from cosegd.methods.options import Options
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Member, Outcome

MAX_PARTS = 16


@dataclass(frozen=True)
class Paper(Weightless):
    name = "paper"

    parts: int | None = None
    literal: bool = False
    cutting: Cutting = Cutting()

    def solve_settings(self) -> dict[str, Any]:
        chosen = {"group_size": self.group_size, "parts": self.parts, "literal": self.literal}
        return {"version": 1, **chosen, **asdict(self.cutting)}

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        images = self.regions(members, model)
        halves = self.labels(images, 2)
        parts = self.labels(images, self.parts) if self.parts and self.parts > 2 else halves
        for member, image, half, part in zip(members, images, halves, parts, strict=True):
            hierarchy, shape = image.hierarchy, member.picture().shape
            chosen = foreground(half, hierarchy)
            maps = {"mask": full_size_labels(half[hierarchy.leaves], shape) == chosen}
            if self.parts:
                maps["parts"] = full_size_labels(part[hierarchy.leaves], shape)
            yield Outcome(maps, _confidence(half, image))

    def labels(self, images: Sequence[Regions], count: int) -> list[np.ndarray]:
        """Up to `count` labels for each image's leaves. An image of one region has label 0."""
        divisible = [image for image in images if image.hierarchy.leaf_count > 1]
        if not divisible:
            return [np.zeros(1, int)] * len(images)
        vectors = (literal_cut if self.literal else modified_cut)(
            divisible, count - 1, self.cutting
        )
        found = iter(shared_labels(vectors, [image.hierarchy for image in divisible]))
        return [next(found) if i.hierarchy.leaf_count > 1 else np.zeros(1, int) for i in images]


def _confidence(labels: np.ndarray, image: Regions) -> float:
    """How much weaker the edges that are cut are than the edges of all the leaves."""
    W = image.affinity[: len(labels), : len(labels)].tocoo()
    cut = W.data[labels[W.row] != labels[W.col]]
    return max(0.0, float(1 - cut.mean() / W.data.mean())) if cut.size else 0.0


def build(options: Options) -> Recipe:
    options.reject("paper", "weights", "preset")
    if options.parts is not None and not 2 <= options.parts <= MAX_PARTS:
        raise UsageError(f"the number of parts must be from 2 to {MAX_PARTS}")
    return Paper(
        options.group_size or Paper.group_size, parts=options.parts, literal=options.literal
    )
