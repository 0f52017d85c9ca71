"""One image as the semantic recipe describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse

from cosegd.image.picture import Picture
from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.common.superpixels import superpixels
from cosegd.methods.semantic.merging import ward_layers
from cosegd.methods.semantic.patches import patch_shares, principal, quantised, restored, unit
from cosegd.methods.semantic.settings import SCORING, STORAGE, Describing, Embedding
from cosegd.models.backbone.tokens import Tokens

_LAYERS = 4  # with the leaves
_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, STORAGE.thumbnail_quality),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def embedded(networks: Sequence[Tokens], settings: Embedding) -> dict[str, np.ndarray]:
    """The backbones' outputs, side by side, as compact arrays. The attention is the first one's.

    "textures" holds the mid-layer features.
    """
    patches, middle, whole = (
        _side_by_side([getattr(each, name) for each in networks])
        for name in ("patches", "middle", "whole")
    )
    return {
        "tokens": quantised(patches),
        "textures": quantised(principal(middle, settings.mid_width)),
        "attention": networks[0].attention.mean(axis=0).astype(np.float32),
        "summary": unit(whole).astype(np.float16),
    }


def _side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    """With equal weights."""
    return np.concatenate([unit(part) for part in parts], axis=-1) if parts[1:] else parts[0]


def regions(scene: "Scene", picture: Picture, settings: Describing) -> dict[str, np.ndarray]:
    """The further arrays of an embedded image: its hierarchy, its block of W and a thumbnail."""
    rgb = fitted(picture, settings.side)
    lab = cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
    leaves = superpixels(lab, settings.leaves, settings.compactness)
    colours, borders = label_means(leaves, lab), shared_borders(leaves)
    looks = unit(patch_shares(leaves, scene.grid) @ scene.mid_features)
    features = np.hstack([looks, colours / settings.merging_colour])
    counts = [settings.leaves // settings.merging**layer for layer in range(1, _LAYERS)]
    layers = ward_layers(features, np.bincount(leaves.ravel()), borders, counts)
    hierarchy = Hierarchy(leaves, layers)
    pairs, weights = _colour_affinity(hierarchy, borders, colours / SCORING.edge)
    size = scene.grid[1] * STORAGE.thumbnail_pixels, scene.grid[0] * STORAGE.thumbnail_pixels
    thumbnail = cv2.cvtColor(_resized(rgb, size), cv2.COLOR_RGB2BGR)
    return {
        **hierarchy.to_arrays(),
        "thumbnail": cv2.imencode(".jpg", thumbnail, _JPEG)[1],
        "affinity_pairs": pairs.astype(np.uint16),
        "affinity_weights": weights.astype(np.float16),
    }


def fitted(picture: Picture, long_side: int) -> np.ndarray:
    """As `Picture.fitted`, in a tenth of its time."""
    rows, columns = (max(1, round(side * long_side / max(picture.shape))) for side in picture.shape)
    return _resized(picture.rgb, (columns, rows))


def _resized(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear, unless that would skip pixels."""
    skips = rgb.shape[1] > 2 * size[0] or rgb.shape[0] > 2 * size[1]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if skips else cv2.INTER_LINEAR)


def _colour_affinity(
    hierarchy: Hierarchy, leaf_borders: sparse.csr_array, leaf_colours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """W's upper half: for neighbours in a layer, their border times their similarity in colour."""
    borders = hierarchy.borders(leaf_borders).tocoo()
    upper = borders.row < borders.col
    pairs, colours = np.array(borders.coords)[:, upper], hierarchy.averaging @ leaf_colours
    gaps = np.linalg.norm(colours[pairs[0]] - colours[pairs[1]], axis=1)
    usual_border = max(1, leaf_borders.data.sum()) / max(1, leaf_borders.nnz)
    return pairs, borders.data[upper] / usual_border * np.exp(-gaps)


@dataclass(frozen=True, eq=False)
class Scene:
    """Reads a stored description: `Scene(result.description)`."""

    arrays: Mapping[str, np.ndarray]

    @property
    def grid(self) -> tuple[int, ...]:
        return self.arrays["tokens"].shape[:2]

    @property
    def tokens(self) -> np.ndarray:
        """(patches, width), at unit length: what each patch is part of.

        They are restored at each use, or the sample of a class would take 100 MB.
        """
        tokens = self.levels.astype(np.float32)
        return np.multiply(tokens, self._inverse_lengths[:, None], out=tokens)

    def dot(self, directions: np.ndarray) -> np.ndarray:
        """`directions @ tokens.T`, for one direction or several."""
        products = directions.astype(np.float32, copy=False) @ self.levels.astype(np.float32).T
        return products * self._inverse_lengths

    def predicted(self, model: np.ndarray) -> np.ndarray:
        """For slopes and an intercept."""
        return self.dot(model[:-1]) + model[-1]

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """`weights @ tokens`."""
        return (weights * self._inverse_lengths).astype(np.float32) @ self.levels.astype(np.float32)

    @property
    def levels(self) -> np.ndarray:
        """(patches, width): the tokens as they are stored."""
        return self.arrays["tokens"].reshape(-1, self.arrays["tokens"].shape[2])

    def on_patches(self, pixels: np.ndarray) -> np.ndarray:
        """Each patch's mean of a map of the whole image, of any size."""
        return cv2.resize(pixels, self.grid[::-1], interpolation=cv2.INTER_AREA).ravel()

    @cached_property
    def _inverse_lengths(self) -> np.ndarray:
        levels = self.levels.astype(np.float32)
        return np.einsum("ij,ij->i", levels, levels).clip(1e-12) ** -0.5

    @property
    def summary(self) -> np.ndarray:
        """The class token, at unit length."""
        return self.arrays["summary"].astype(np.float32)

    @property
    def mid_features(self) -> np.ndarray:
        """(patches, a few), at unit length: how each looks. They compare within one image only."""
        return restored(self.arrays["textures"])

    @property
    def attention(self) -> np.ndarray:
        return self.arrays["attention"].ravel()

    @property
    def thumbnail(self) -> np.ndarray:
        """RGB, a few pixels to a patch. Fitting a class needs colour, and reads no image."""
        return np.asarray(cv2.imdecode(self.arrays["thumbnail"], cv2.IMREAD_COLOR_RGB))

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy.from_arrays(self.arrays)

    @property
    def affinity(self) -> sparse.csr_array:
        """This image's block of W, over the regions of all layers."""
        pairs, weights = self.arrays["affinity_pairs"], self.arrays["affinity_weights"]
        both = np.tile(weights.astype(float), 2), np.hstack([pairs, pairs[::-1]])
        return sparse.csr_array(both, (self.hierarchy.starts[-1],) * 2)

    def descriptors(self, layer: int) -> np.ndarray:
        """(regions of the layer, width): each one's mean token, at unit length."""
        labels = self.hierarchy.layers[layer].take(self.hierarchy.leaves)
        return unit(self.weighted(patch_shares(labels, self.grid)))
