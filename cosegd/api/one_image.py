"""The segmenter over one image in memory: no cluster and no store."""

from collections.abc import Iterable
from os import PathLike
from typing import Literal, overload

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from cosegd.errors import UsageError
from cosegd.image.decoding import from_array
from cosegd.image.picture import Picture
from cosegd.methods.kim2010 import segmenter
from cosegd.methods.kim2010.segmentation import Segmentation

K = int | Literal["auto"]
Solver = Literal["reduced", "exact"]
AnyImage = np.ndarray | Image.Image
Weights = str | PathLike[str] | None


@overload
def segment(  # type: ignore[overload-overlap]
    image: AnyImage,
    k: K = ...,
    *,
    layer: int = ...,
    solver: Solver = ...,
    descriptors: bool = ...,
    weights: Weights = ...,
) -> np.ndarray: ...


@overload
def segment(
    image: AnyImage,
    k: Iterable[K],
    *,
    layer: int = ...,
    solver: Solver = ...,
    descriptors: bool = ...,
    weights: Weights = ...,
) -> list[np.ndarray]: ...


def segment(
    image: AnyImage,
    k: K | Iterable[K] = "auto",
    *,
    layer: int = 0,
    solver: Solver = "reduced",
    descriptors: bool = False,
    weights: Weights = None,
) -> np.ndarray | list[np.ndarray]:
    """Split one image into regions, by full-affinity spectral segmentation.

    Parameters
    ----------
    image : ndarray or PIL.Image.Image
        RGB, RGBA or grey.
    k : int, "auto" or a list of them
        The number of regions. A list gives a list of maps, for the cost of one.
    layer : {0, 1, 2, 3}
        Above 0, label that over-segmentation's regions instead of pixels.
    solver : {"reduced", "exact"}
        The exact one is far slower.
    descriptors : bool
        Also use the pretrained network's descriptors.
    weights : str or path, optional
        As for `run`.

    Returns
    -------
    ndarray or list of ndarray
        uint8 labels at the image's own size, with 0 the largest region.
    """
    if not isinstance(layer, int | np.integer) or layer not in segmenter.LAYERS:
        raise UsageError(f"layer must be from 0 to {segmenter.LAYERS[-1]}, not {layer!r}")
    single = isinstance(k, str) or not np.iterable(k)
    ks: list[object] = [k] if single else [*k]  # type: ignore[misc]
    recipe = segmenter.build(ks, solver=solver, descriptors=descriptors, weights=weights)
    with threadpool_limits(1):  # as on a worker, so that the two agree
        found, picture = _solved(recipe, image)
        maps = [segmenter.label_map(found, picture, segmenter.checked_k(k), layer) for k in ks]
    return maps[0] if single else maps


def affinity(
    image: AnyImage,
    x: int,
    y: int,
    *,
    solver: Solver = "reduced",
    descriptors: bool = False,
    weights: Weights = None,
) -> np.ndarray:
    """The full affinity of one pixel to every other.

    Parameters
    ----------
    image, solver, descriptors, weights
        As for `segment`.
    x, y : int
        The pixel's column and row.

    Returns
    -------
    ndarray
        float32, at the image's own size.
    """
    recipe = segmenter.build(
        ["auto"], solver=solver, descriptors=descriptors, weights=weights, pixel=(x, y)
    )
    with threadpool_limits(1):
        return segmenter.affinity_map(*_solved(recipe, image), (int(x), int(y)))


def _solved(recipe: segmenter.Segmenter, image: AnyImage) -> tuple[Segmentation, Picture]:
    if isinstance(image, str | PathLike):
        raise UsageError("this takes an image in memory: open it with PIL.Image.open")
    picture = from_array(image, recipe.read_side)
    return recipe.segmentation(picture, recipe.describe(picture)), picture
