"""What the paper and classic recipes share: the 2012 paper's descriptions, codebooks and groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cosegd.image.picture import Picture
from cosegd.methods.kim2012 import histograms
from cosegd.methods.kim2012.affinities import border_lengths, layer_affinity
from cosegd.methods.kim2012.codebooks import learn_codebook, nearest_words
from cosegd.methods.kim2012.contours import contour_map, to_lab
from cosegd.methods.kim2012.ultrametric import contour_hierarchy
from cosegd.methods.recipe import Arrays, Guidance, Recipe

WORKING_SIDE = 320
GROUP_SIZE = 15  # section 3.1 has 10 to 20

_IMAGE_WORDS = 1000
_REGION_WORDS = 64
_GRID_STRIDE = 5  # neighbours on the grid overlap, so a codebook needs only some of them
_AXES = 32  # of the global descriptors' 2,688, or a class of 100,000 images would take a gigabyte


@dataclass(frozen=True)
class Weightless(Recipe):
    summary_arrays = ("colour_pyramid", "gradient_pyramid", "keypoint_surf")

    group_size: int = GROUP_SIZE
    fit_sample: int = 50
    read_side: int = WORKING_SIDE

    def describe_settings(self) -> dict[str, Any]:
        return {"version": 1, "features": "2012", "side": WORKING_SIDE}

    def describe(self, picture: Picture) -> Arrays:
        lab = to_lab(picture.fitted(WORKING_SIDE))
        brightness = lab[..., 0]
        hierarchy = contour_hierarchy(contour_map(lab))
        colours = histograms.leaf_colours(hierarchy.leaves, lab)
        W = layer_affinity(border_lengths(hierarchy), histograms.pooled(hierarchy, colours))
        upper = sparse.triu(W).tocoo()
        return {
            **hierarchy.to_arrays(),
            "affinity_pairs": np.array(upper.coords, np.uint16),
            "affinity_weights": upper.data.astype(np.float32),
            "leaf_colours": colours,
            "grid_surf": histograms.grid_surf(brightness),
            "colour_pyramid": histograms.colour_pyramid(lab),
            "gradient_pyramid": histograms.gradient_pyramid(brightness),
            "keypoint_surf": histograms.keypoint_surf(brightness),
        }

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        descriptions = list(sample.values())
        keypoints = np.concatenate([each["keypoint_surf"] for each in descriptions])
        grid = np.concatenate([each["grid_surf"][::_GRID_STRIDE] for each in descriptions])
        image_words = learn_codebook(keypoints, _IMAGE_WORDS)
        vectors = np.array([global_descriptor(each, image_words) for each in descriptions])
        axes = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False).Vh[:_AXES]
        return {
            "image_words": image_words,
            "region_words": learn_codebook(grid, _REGION_WORDS),
            "axes": axes.astype(np.float32),
        }

    def summarise(self, description: Arrays, model: Arrays) -> np.ndarray:
        return model["axes"] @ global_descriptor(description, model["image_words"])


def global_descriptor(description: Arrays, words: np.ndarray) -> np.ndarray:
    """Section 3.1: PLAB, PHOG and the bag of SURF words. Square roots let the three count alike."""
    found = nearest_words(description["keypoint_surf"], words)
    bag = np.bincount(found, minlength=len(words)) / max(1, len(found))
    parts = description["colour_pyramid"], description["gradient_pyramid"], bag
    return np.sqrt(np.concatenate(parts, dtype=np.float32))
