"""A recipe over images that are already in memory: no cluster and no store."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike

import loky
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from cosegd.errors import UsageError
from cosegd.image.decoding import from_array
from cosegd.image.picture import Picture
from cosegd.methods import registry, running
from cosegd.methods.options import Options, Preset, RecipeName, Refiner

_MOST_THREADS = 8  # more would wait for Python's lock, and each takes memory


def cosegment(
    images: Iterable[np.ndarray | Image.Image],
    recipe: RecipeName = "semantic",
    *,
    weights: str | PathLike[str] | None = None,
    preset: Preset | None = None,
    refine: Refiner | None = None,
    group_size: int | None = None,
    include_absent: bool = False,
) -> list[np.ndarray]:
    """Find the object that images share, with no cluster and no store.

    The order of the images changes no mask, and copies count once.

    Parameters
    ----------
    images : iterable of ndarray or PIL.Image.Image
        Of one class: RGB, RGBA or grey.
    recipe, weights, preset, refine, group_size
        As for `run`.
    include_absent : bool
        Give an image that does not seem to show the object its best guess, and not an empty mask.

    Returns
    -------
    list of ndarray
        A boolean mask for each image, at its own size.
    """
    if isinstance(images, str | PathLike):
        raise UsageError("cosegment takes images in memory; cosegd.run reads a folder")
    if isinstance(images, Image.Image) or _is_one_array(images):
        raise UsageError("cosegment takes a list of images; for one image, pass [image]")
    chosen = registry.build(recipe, Options(weights, preset, group_size, refine=refine))
    keys, pictures, originals = [], {}, {}
    for index, image in enumerate(images):
        try:
            picture = from_array(image, chosen.read_side)
        except UsageError as error:
            raise UsageError(f"image {index}: {error}") from None
        keys.append(_key(picture))
        pictures[keys[-1]] = picture
        if running.needs_original(chosen, picture):
            originals[keys[-1]] = partial(from_array, image, 0)
    with threadpool_limits(1):  # as on a worker, so that sums come in one order
        threads = min(loky.cpu_count(), _MOST_THREADS)
        with ThreadPoolExecutor(threads, initializer=partial(threadpool_limits, 1)) as pool:
            members = pool.map(partial(running.describe, chosen), pictures, pictures.values())
            descriptions = {member.key: member.description for member in members}
        masks = {}
        for key, outcome in running.solve_class(chosen, descriptions, pictures, None, originals):
            mask = outcome.maps["mask"]
            masks[key] = mask if outcome.present or include_absent else np.zeros_like(mask)
    return [masks[key].copy() for key in keys]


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
