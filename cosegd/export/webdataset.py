"""Tar shards that hold each image beside its mask."""

import io
import json
import math
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count, islice

from PIL import Image, JpegImagePlugin

from cosegd.errors import ImageError
from cosegd.export.job import CLASS_LIST, Job, facts
from cosegd.image.decoding import decode
from cosegd.image.drawing import encode_jpeg, encode_png
from cosegd.results.result import Result

SHARD_IMAGES = 1000
_JPEG_SIDE = 65500


def write_webdataset(job: Job) -> None:
    numbers = job.class_numbers()
    shards = [f"shard-{n:06}.tar" for n in range(math.ceil(len(job.selection) / SHARD_IMAGES))]
    job.plan([*shards, CLASS_LIST])
    samples = _samples(job, numbers)
    for shard, first in zip(shards, samples, strict=False):
        with job.folder.writing(shard) as file, tarfile.open(fileobj=file, mode="w") as archive:
            for sample in chain([first], islice(samples, SHARD_IMAGES - 1)):
                for name, data in sample.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    if job.images or not job.failures:
        job.folder.write(CLASS_LIST, json.dumps(["background", *numbers], indent=0).encode())


def _samples(job: Job, numbers: dict[str, int]) -> Iterator[dict[str, bytes]]:
    """Loaders shuffle only within a buffer, so a golden-ratio stride mixes the classes here."""
    total = len(job.selection)
    stride = next(n for n in count(round(total * 0.618)) if math.gcd(n, total) == 1)
    mixed = (job.selection[n * stride % total] for n in range(total))
    for result in job.counting(mixed):
        with job.attempt():
            area, box = job.extent(result)
            key = f"{job.images:09}"  # a dot in a user's name would split its sample
            yield {
                f"{key}.jpg": _upright_jpeg(result),
                f"{key}.mask.png": encode_png(result.shown(job.guess)),
                f"{key}.cls": str(numbers[result.label]).encode(),
                f"{key}.json": json.dumps({**facts(result), "area": area, "box": box}).encode(),
            }


def _upright_jpeg(result: Result) -> bytes:
    """The file itself where every decoder would show it as the mask has it."""
    data = result.read_bytes()
    with suppress(OSError, SyntaxError, Image.DecompressionBombError):  # not a JPEG
        if (
            result.orientation == 1
            and JpegImagePlugin.JpegImageFile(io.BytesIO(data)).mode == "RGB"
        ):
            return data
    if max(result.width, result.height) > _JPEG_SIDE:
        raise ImageError(f"{result!r} is too long for a JPEG")
    return encode_jpeg(decode(data, 0).rgb, 95)
