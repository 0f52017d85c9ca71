"""Where to take a second, closer look at an object."""

import numpy as np

from cosegd.image.picture import Picture

_FOUND = 0.3
_MARGIN, _LEAST_MARGIN = 0.12, 1.5  # of the object's side, and in patches
_LEAST_SIDE = 1 / 3  # of the image's: a closer crop has too little context


def box_around(cover: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The rows and columns, in an image of `shape`, around the patches that may be object."""
    found = cover >= min(_FOUND, cover.max() - 0.1)
    box = []
    for places, patches, pixels in zip(np.nonzero(found), cover.shape, shape, strict=False):
        start, stop = places.min(), places.max() + 1
        side = stop - start
        margin = max(_LEAST_MARGIN, _MARGIN * side, (_LEAST_SIDE * patches - side) / 2)
        box.append(_scaled(start - margin, stop + margin, pixels, patches))
    return tuple(box)


def mirrored_crop(picture: Picture, box: tuple[slice, ...], shape: tuple[int, ...]) -> Picture:
    """Mirrored, so that even a crop of the whole image is a second opinion."""
    rows, columns = (
        _scaled(box[k].start, box[k].stop, picture.rgb.shape[k], shape[k]) for k in (0, 1)
    )
    rgb = np.ascontiguousarray(picture.rgb[rows, columns][:, ::-1])
    return Picture(rgb, (rgb.shape[0], rgb.shape[1]))


def _scaled(start: float, stop: float, length: int, old_length: int) -> slice:
    first = min(length - 1, max(0, round(start * length / old_length)))
    return slice(first, min(length, max(first + 1, round(stop * length / old_length))))
