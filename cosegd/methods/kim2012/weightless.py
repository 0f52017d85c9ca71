"""What the paper and classic recipes share: the 2012 paper's descriptions, codebooks and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cosegd.image.picture import Picture
from cosegd.methods.kim2012 import histograms
from cosegd.methods.kim2012.affinities import border_lengths, layer_affinity
from cosegd.methods.kim2012.codebooks import learn_codebook, nearest_words
from cosegd.methods.kim2012.contours import contour_map, to_lab
from cosegd.methods.kim2012.histograms import Regions
from cosegd.methods.kim2012.settings import Describing, Fitting
from cosegd.methods.kim2012.ultrametric import contour_hierarchy
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Guidance, Member


@dataclass(frozen=True)
class Weightless(Recipe):
    summary_arrays = ("colour_pyramid", "gradient_pyramid", "keypoint_surf")

    group_size: int = 15  # section 3.1 has 10 to 20
    fit_sample: int = 50
    read_side: int = 320  # images are described and solved at this size
    describing: Describing = Describing()
    fitting: Fitting = Fitting()

    def describe_settings(self) -> dict[str, Any]:
        return {"version": 2, "features": "2012", "side": self.read_side, **asdict(self.describing)}

    def fit_settings(self) -> dict[str, Any]:
        return {"version": 1, **asdict(self.fitting)}

    def describe(self, picture: Picture) -> Arrays:
        settings, lab = self.describing, to_lab(picture.fitted(self.read_side))
        brightness = lab[..., 0]
        hierarchy = contour_hierarchy(contour_map(lab, settings.contours), settings.merging)
        colours = histograms.leaf_colours(hierarchy.leaves, lab, settings.histograms)
        pooled = histograms.pooled(hierarchy, colours)
        W = layer_affinity(border_lengths(hierarchy), pooled, settings.least_similarity)
        upper = sparse.triu(W).tocoo()
        return {
            **hierarchy.to_arrays(),
            "affinity_pairs": np.array(upper.coords, np.uint16),
            "affinity_weights": upper.data.astype(np.float32),
            "leaf_colours": colours,
            "grid_surf": histograms.grid_surf(brightness, settings.surf),
            "colour_pyramid": histograms.colour_pyramid(lab, settings.histograms),
            "gradient_pyramid": histograms.gradient_pyramid(brightness, settings.histograms),
            "keypoint_surf": histograms.keypoint_surf(brightness, settings.surf),
        }

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        settings, descriptions = self.fitting, list(sample.values())
        keypoints = np.concatenate([each["keypoint_surf"] for each in descriptions])
        grid = np.concatenate([each["grid_surf"][:: settings.grid_stride] for each in descriptions])
        image_words = learn_codebook(keypoints, settings.image_words, settings.rounds)
        vectors = np.array([global_descriptor(each, image_words) for each in descriptions])
        axes = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False).Vh[
            : settings.axes
        ]
        return {
            "image_words": image_words,
            "region_words": learn_codebook(grid, settings.region_words, settings.rounds),
            "axes": axes.astype(np.float32),
        }

    def summarise(self, description: Arrays, model: Arrays) -> np.ndarray:
        return model["axes"] @ global_descriptor(description, model["image_words"])

    def regions(self, members: Sequence[Member], model: Arrays) -> list[Regions]:
        words, spacing = model["region_words"], self.describing.surf.grid_spacing
        return [Regions.from_arrays(member.description, words, spacing) for member in members]


def global_descriptor(description: Arrays, words: np.ndarray) -> np.ndarray:
    """Section 3.1: PLAB, PHOG and the bag of SURF words. Square roots let the three count alike."""
    found = nearest_words(description["keypoint_surf"], words)
    bag = np.bincount(found, minlength=len(words)) / max(1, len(found))
    parts = description["colour_pyramid"], description["gradient_pyramid"], bag
    return np.sqrt(np.concatenate(parts, dtype=np.float32))
