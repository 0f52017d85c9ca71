"""Tar shards that hold each image beside its mask."""

import io
import json
import math
import tarfile
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, count, islice

from cosegd.export.classes import CLASS_LIST, class_list, numbered
from cosegd.export.job import Job
from cosegd.export.listing import facts
from cosegd.export.photos import upright
from cosegd.export.samples import Sample
from cosegd.image.drawing import encode_png

SHARD_IMAGES = 1000


def write_webdataset(job: Job) -> None:
    numbers = numbered(job.classes)
    shards = [f"shard-{n:06}.tar" for n in range(math.ceil(len(job.selection) / SHARD_IMAGES))]
    job.plan([*shards, CLASS_LIST])
    made = job.each(partial(_members, guess=job.options.guess), _mixed(job, numbers))
    samples = enumerate(made)
    for number, first in enumerate(samples):
        with (
            job.folder.writing(shards[number]) as file,
            tarfile.open(fileobj=file, mode="w") as archive,
        ):
            for key, members in chain([first], islice(samples, SHARD_IMAGES - 1)):
                for suffix, data in members.items():
                    # Numbered, since a dot in a user's name would split its sample.
                    member = tarfile.TarInfo(f"{key:09}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    job.write_last(CLASS_LIST, class_list(job.classes, numbers))


def _mixed(job: Job, numbers: Mapping[str, int]) -> Iterator[Sample]:
    """Loaders shuffle only within a buffer, so a golden-ratio stride mixes the classes here."""
    total = len(job.selection)
    stride = next(n for n in count(round(total * 0.618)) if math.gcd(n, total) == 1)
    for place in range(total):
        result = job.selection[place * stride % total]
        yield Sample((result,), (numbers[result.label],))


def _members(sample: Sample, guess: bool) -> dict[str, bytes]:
    result = sample.first
    area, box = (result.guess_area or 0, result.guess_box) if guess else (result.area, result.box)
    return {
        "jpg": upright(result, ".jpg")[0],
        "mask.png": encode_png(result.shown(guess)),
        "cls": str(sample.numbers[0]).encode(),
        "json": json.dumps({**facts(result), "area": area, "box": box}).encode(),
    }
