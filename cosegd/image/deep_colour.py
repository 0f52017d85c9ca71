"""Colour of 16 bits or of floats, which Pillow cuts to 8 bits or refuses, and OpenCV reads."""

import io
import re
from typing import Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

_DEEP_PPM = re.compile(rb"P[36](?:(?:\s|#[^\n]*+\n)++\d++){2}(?:\s|#[^\n]*+\n)++\d{4}")


def has_deep_colour(image: Image.Image, data: bytes) -> bool:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if image.format == "PNG":
        return data[24] == 16 and "transparency" not in image.info
    return _DEEP_PPM.match(data[:1024]) is not None


def tiff_size(data: bytes) -> tuple[int, int]:
    """From the tags alone, so that it can be checked before anything is decoded."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8])
    file = io.BytesIO(data)
    file.seek(tags.next)
    tags.load(file)
    return tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]


def deep_samples(data: bytes) -> np.ndarray:
    """Rows, columns and channels. As in Pillow, a TIFF comes upright and the others as stored."""
    import cv2

    log: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4 has it at the top
    level = log.setLogLevel(0)
    try:
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    finally:
        log.setLogLevel(level)
    if samples is None:
        raise ValueError("its samples cannot be decoded")
    samples = np.atleast_3d(samples)
    if samples.shape[2] > 2:
        samples[..., [0, 2]] = samples[..., [2, 0]]
    return samples
