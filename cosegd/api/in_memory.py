"""A recipe over images that are already in memory: no cluster and no store."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from os import PathLike

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from cosegd.errors import UsageError
from cosegd.image.decoding import from_array
from cosegd.image.picture import Picture
from cosegd.methods import registry
from cosegd.methods.common.grouping import balanced_groups
from cosegd.methods.options import Options
from cosegd.methods.recipe import Arrays, Guidance, Member, Outcome, Recipe


def cosegment(
    images: Iterable[np.ndarray | Image.Image],
    recipe: str = "semantic",
    *,
    weights: str | PathLike[str] | None = None,
    preset: str | None = None,
    group_size: int | None = None,
    include_absent: bool = False,
) -> list[np.ndarray]:
    """Find the object that `images` share: a boolean mask for each, at its own size.

    An image is an RGB, RGBA or grey array, or a Pillow image. One that does not seem to show the
    object gets an empty mask, or its best guess with `include_absent`. The order of the images
    changes no mask, and copies count once.
    """
    if isinstance(images, str | PathLike):
        raise UsageError("cosegment takes images in memory; cosegd.run reads a folder")
    if isinstance(images, Image.Image) or _is_one_array(images):
        raise UsageError("cosegment takes a list of images; for one image, pass [image]")
    chosen = registry.build(recipe, Options(weights, preset, group_size))
    keys, pictures = [], {}
    for index, image in enumerate(images):
        try:
            picture = from_array(image, chosen.read_side)
        except UsageError as error:
            raise UsageError(f"image {index}: {error}") from None
        keys.append(_key(picture))
        pictures[keys[-1]] = picture
    with threadpool_limits(1):  # as on a worker, so that sums come in one order
        descriptions = {key: chosen.describe(picture) for key, picture in pictures.items()}
        masks = {}
        for key, outcome in solve_class(chosen, descriptions, pictures):
            mask, opaque = outcome.maps["mask"], pictures[key].opaque
            mask = mask if opaque is None else mask & opaque
            masks[key] = mask if outcome.present or include_absent else np.zeros_like(mask)
    return [masks[key].copy() for key in keys]


def solve_class(
    recipe: Recipe, descriptions: Mapping[str, Arrays], pictures: Mapping[str, Picture]
) -> Iterator[tuple[str, Outcome]]:
    """Fit, group and solve one class, as the engine does. Outcomes come group by group."""
    keys = sorted(descriptions)
    if not keys:
        return
    model = recipe.fit({key: descriptions[key] for key in keys[: recipe.fit_sample]}, Guidance())
    vectors = np.array([recipe.summarise(descriptions[key], model) for key in keys])
    for rows in balanced_groups(vectors, recipe.group_size):
        group = [keys[row] for row in rows]
        members = [
            Member(key, descriptions[key], partial(pictures.__getitem__, key)) for key in group
        ]
        yield from zip(group, recipe.solve(members, model), strict=True)


def _is_one_array(images: object) -> bool:
    """A stack of images is fine, but the rows of one image must not pass for images."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)


def _key(picture: Picture) -> str:
    digest = hashlib.sha256(f"{picture.shape}".encode())
    digest.update(picture.rgb.tobytes())
    if picture.opaque is not None:
        digest.update(np.packbits(picture.opaque).tobytes())
    return digest.hexdigest()
