"""The formats that write a picture for each image of each class."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cosegd.export.classes import CLASS_LIST, class_list, index_mask, indexed
from cosegd.export.coco import note_file_names
from cosegd.export.job import File, Job
from cosegd.export.listing import WrittenMask, facts, written
from cosegd.export.samples import Sample, alone, find_shared
from cosegd.image.drawing import encode_jpeg, encode_png, tinted

_LONGEST_SIDE = 16384  # JPEG has a limit, and viewers have lower ones


def write_png(job: Job) -> None:
    _write(job, ".png", _png)


def write_instances(job: Job) -> None:
    _write(job, ".png", _instances)


def write_parts(job: Job) -> None:
    _write(job, ".png", _parts)


def write_cutout(job: Job) -> None:
    _write(job, ".png", _cutout)


def write_overlay(job: Job) -> None:
    _write(job, ".jpg", _overlay)


def write_labels(job: Job) -> None:
    numbers, shared = indexed(job.classes), find_shared(job.selection, job.whole)
    job.plan([CLASS_LIST])
    make = partial(_labels, classes=len(numbers), guess=job.options.guess)
    job.write_each([".png"], make, sample_of=lambda result: alone(result, shared, numbers))
    job.write_last(CLASS_LIST, class_list(job.classes, numbers))
    note_file_names(job, job.selection)


def write_regions(job: Job, *, class_folders: bool = True, pictures: bool = False) -> None:
    """With `pictures`, each segmentation is also drawn on its image."""
    names = job.selection[0].map_names
    drawn = [name for name in names if pictures and name != "affinity"]
    suffixes = [*(f".{name}.png" for name in names), *(f".{name}.jpg" for name in drawn)]
    make = partial(_regions, names=names, drawn=drawn)
    job.write_each(suffixes, make, class_folders=class_folders)


def _write(job: Job, suffix: str, make: Callable[..., list[File]]) -> None:
    job.write_each([suffix], partial(make, guess=job.options.guess))


def _file(sample: Sample, suffix: str, data: bytes, *masks: WrittenMask) -> File:
    return File(
        sample.name + suffix, data, facts(sample.first) | ({"masks": masks} if masks else {})
    )


def _png(sample: Sample, guess: bool) -> list[File]:
    mask = sample.first.shown(guess)
    return [_file(sample, ".png", encode_png(mask), written(sample.first, mask))]


def _instances(sample: Sample, guess: bool) -> list[File]:
    numbered = sample.first.instance_map_of(guess)
    mask = written(sample.first, numbered > 0, numbered)
    return [_file(sample, ".png", encode_png(numbered), mask)]


def _labels(sample: Sample, classes: int, guess: bool) -> list[File]:
    indices, masks = index_mask(sample, classes, guess)
    return [_file(sample, ".png", encode_png(indices), *masks)]


def _parts(sample: Sample, guess: bool) -> list[File]:
    parts = sample.first.parts
    shown = parts if guess or sample.first.present else np.zeros_like(parts)
    return [_file(sample, ".png", encode_png(shown))]


def _cutout(sample: Sample, guess: bool) -> list[File]:
    return [_file(sample, ".png", encode_png(sample.first.cut_out(guess)))]


def _overlay(sample: Sample, guess: bool) -> list[File]:
    drawn = sample.first.draw(_LONGEST_SIDE, guess=guess)
    return [_file(sample, ".jpg", encode_jpeg(drawn, 90))]


def _regions(sample: Sample, names: list[str], drawn: list[str]) -> list[File]:
    maps = {name: sample.first.map(name) for name in names}
    files = [_file(sample, f".{name}.png", encode_png(maps[name])) for name in names]
    if drawn:
        rgb = sample.first.picture(_LONGEST_SIDE).rgb
        files += [_file(sample, f".{n}.jpg", encode_jpeg(tinted(rgb, maps[n]), 90)) for n in drawn]
    return files
