"""One image as the semantic recipe describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse

from cosegd.methods.common.hierarchy import Hierarchy, label_means, shared_borders
from cosegd.methods.common.superpixels import superpixels
from cosegd.methods.semantic.merging import ward_layers
from cosegd.methods.semantic.patches import patch_shares, principal, quantised, restored, unit
from cosegd.models.backbone.tokens import Tokens

LAYERS = (120, 40, 10)
_TEXTURE_WIDTH = 40
_THUMBNAIL_PIXELS = 4  # to a patch's side
_MERGING_COLOUR = 30  # the Lab distance that counts like a unit between descriptors
_AFFINITY_COLOUR = 3  # the Lab distance over which W falls by e
_JPEG = [
    *(cv2.IMWRITE_JPEG_QUALITY, 90),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def describe(tokens: Tokens, rgb: np.ndarray, leaf_count: int) -> dict[str, np.ndarray]:
    """The arrays of a Scene. The hierarchy has the size of `rgb`."""
    rows, columns = tokens.patches.shape[:2]
    textures = textures_of(tokens)
    lab = cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
    leaves = superpixels(lab, leaf_count)
    colours, borders = label_means(leaves, lab), shared_borders(leaves)
    shares = patch_shares(leaves, (rows, columns))
    features = np.hstack([unit(shares @ restored(textures)), colours / _MERGING_COLOUR])
    layers = ward_layers(features, np.bincount(leaves.ravel()), borders, LAYERS)
    hierarchy = Hierarchy(leaves, layers)
    W = _colour_affinity(hierarchy, borders, colours)
    size = columns * _THUMBNAIL_PIXELS, rows * _THUMBNAIL_PIXELS
    thumbnail = cv2.resize(rgb[..., ::-1], size, interpolation=cv2.INTER_AREA)
    return {
        **hierarchy.to_arrays(),
        "tokens": quantised(tokens.patches),
        "textures": textures,
        "attention": tokens.attention.mean(axis=0).astype(np.float32),
        "thumbnail": cv2.imencode(".jpg", thumbnail, _JPEG)[1],
        "affinity_pairs": np.array(W.coords, np.uint16),
        "affinity_weights": W.data.astype(np.float16),
        "summary": unit(tokens.whole).astype(np.float16),
    }


def textures_of(tokens: Tokens) -> np.ndarray:
    return quantised(principal(tokens.middle, _TEXTURE_WIDTH))


def _colour_affinity(
    hierarchy: Hierarchy, leaf_borders: sparse.csr_array, leaf_colours: np.ndarray
) -> sparse.coo_array:
    """W's upper half: for neighbours in a layer, their border times their likeness in colour."""
    W = sparse.triu(hierarchy.borders(leaf_borders)).tocoo()
    colours = hierarchy.averaging @ leaf_colours
    gaps = np.linalg.norm(colours[W.row] - colours[W.col], axis=1)
    W.data *= np.exp(-gaps / _AFFINITY_COLOUR) * leaf_borders.nnz / max(1, leaf_borders.sum())
    return W


@dataclass(frozen=True)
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
        levels = self.arrays["tokens"].reshape(len(self._lengths), -1)
        return np.divide(levels, self._lengths, dtype=np.float32)

    @cached_property
    def _lengths(self) -> np.ndarray:
        levels = self.arrays["tokens"].astype(np.float32)
        return np.linalg.norm(levels, axis=-1).reshape(-1, 1).clip(1e-12)

    @property
    def textures(self) -> np.ndarray:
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
        half = self.arrays["affinity_weights"].astype(float), self.arrays["affinity_pairs"]
        W = sparse.csr_array(half, (self.hierarchy.starts[-1],) * 2)
        return W + W.T

    def descriptors(self, layer: int) -> np.ndarray:
        """(regions of the layer, width): each one's mean token, at unit length."""
        of_leaves = self.hierarchy.averaging[self.hierarchy.layer(layer)].astype(np.float32)
        return unit(of_leaves @ patch_shares(self.hierarchy.leaves, self.grid) @ self.tokens)
