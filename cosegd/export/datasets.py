"""Whole data sets: a sample for each photograph, with its image, in splits."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import yaml

from cosegd.export import photos, splits
from cosegd.export.classes import CLASS_LIST, IGNORED, class_list, index_mask, indexed, title
from cosegd.export.job import File, Job
from cosegd.export.listing import facts, written
from cosegd.export.names import flat_name
from cosegd.export.samples import Sample, find_shared, merged
from cosegd.image.coco_masks import joined, polygons
from cosegd.image.drawing import encode_png
from cosegd.text import counted, listed

_DATA_YAML = "data.yaml"


def write_yolo(job: Job) -> None:
    numbers = {label: number for number, label in enumerate(job.classes)}
    samples = split_samples(job, numbers)
    plan_images(job, samples, lambda sample: _beside(sample, "labels", ".txt"), [_DATA_YAML])
    for files in job.each(partial(_yolo_files, guess=job.options.guess), samples()):
        job.write(files)
    note_unannotated(job, samples())
    folders = {name: f"images/{name}" for name, count in job.splits.items() if count}
    for needed in ("train", "val"):
        if needed not in folders:
            folders[needed] = next(iter(folders.values()))
            job.notes.append(
                f"Ultralytics needs train and val, so both are {folders[needed]}, and its scores "
                "will say nothing of new images."
            )
    names = {numbers[label]: title(label, words) for label, words in job.classes.items()}
    # With no "path", Ultralytics looks beside this file, so the folder can be moved.
    text = yaml.safe_dump({**folders, "names": names}, allow_unicode=True, sort_keys=False)
    job.write_last(_DATA_YAML, text.encode())


def write_semantic(job: Job) -> None:
    numbers = indexed(job.classes)
    samples = split_samples(job, numbers, one_suffix=True)
    plan_images(job, samples, lambda sample: _beside(sample, "annotations", ".png"), [CLASS_LIST])
    make = partial(_semantic_files, classes=len(numbers), guess=job.options.guess)
    for files in job.each(make, samples()):
        job.write(files)
    job.write_last(CLASS_LIST, class_list(job.classes, numbers))
    if len(numbers) >= IGNORED:
        job.notes.append(
            f"With {len(numbers):,} classes the annotations have 16 bits. mmsegmentation's own "
            "loader keeps only 8."
        )


def split_samples(
    job: Job, numbers: Mapping[str, int], *, one_suffix: bool = False
) -> Callable[[], Iterator[Sample]]:
    """Gives the samples as often as it is called, each with its split and its image's name."""
    shares = job.options.split or splits.USUAL_SHARES
    plain = partial(merged, job.selection, find_shared(job.selection, job.whole), numbers)
    suffixes = Counter(photos.suffix_for(sample.first) for sample in plain())
    places = [splits.NAMES[0]] * suffixes.total()
    if len(shares) > 1:
        looks = []
        with job.bar("find copies", suffixes.total()) as bar:
            for each in job.workers.map(splits.look, (sample.first for sample in plain())):
                looks.append(each)
                bar.update()
        places = splits.assign(job.selection.store, looks, shares)
    # mmsegmentation lists a folder by one extension.
    fixed = ".jpg" if one_suffix and ".jpg" in suffixes else None

    def samples() -> Iterator[Sample]:
        for sample, split in zip(plain(), places, strict=True):
            first = sample.first
            suffix = fixed or photos.suffix_for(first)
            name = flat_name(first.label, first.path, first.hash) + suffix
            yield replace(sample, name=name, split=split)

    wanted = [name for name, share in zip(splits.NAMES, shares, strict=False) if share]
    job.splits = {name: places.count(name) for name in wanted}
    _note_missing_classes(job, samples())
    return samples


def plan_images(
    job: Job,
    samples: Callable[[], Iterator[Sample]],
    label_file: Callable[[Sample], str] | None,
    others: Sequence[str],
) -> None:
    namers = [_image_name, label_file] if label_file else [_image_name]
    job.plan(namer(sample) for sample in samples() for namer in namers)
    job.plan(others)


def image_file(sample: Sample) -> File:
    source = sample.first.source
    data, unchanged = photos.upright(sample.first, posixpath.splitext(sample.name)[1], grey=True)
    original = source if unchanged and os.path.isfile(source) else None
    return File(_image_name(sample), data, facts(sample.first), original)


def note_unannotated(job: Job, samples: Iterator[Sample]) -> None:
    """For the formats that have no way to ignore a region."""
    exported = {snapshot.label for snapshot in job.selection.view.snapshots}
    if count := sum(any(r.label in exported for r in sample.others) for sample in samples):
        job.notes.append(
            f"In {counted(count, 'photograph')}, the filters left out one of its classes, whose "
            "object has no annotation there."
        )


def _note_missing_classes(job: Job, samples: Iterator[Sample]) -> None:
    held: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        held[sample.split].update(result.label for result in sample.results)
    for name in job.splits:
        if missing := job.classes.keys() - held[name]:
            job.notes.append(f"The split {name} has no image of {listed(missing, 20)}.")


def _image_name(sample: Sample) -> str:
    return f"images/{sample.split}/{sample.name}"


def _beside(sample: Sample, folder: str, suffix: str) -> str:
    return f"{folder}/{sample.split}/{posixpath.splitext(sample.name)[0]}{suffix}"


def _yolo_files(sample: Sample, guess: bool) -> list[File]:
    """A line for each instance: its class, and one polygon in shares of the image's sides."""
    image, lines, masks = image_file(sample), [], []
    size = np.array([sample.first.width, sample.first.height])
    for result, number in zip(sample.results, sample.numbers, strict=True):
        numbered = result.instance_map_of(guess)
        masks.append(written(result, numbered > 0, numbered))
        for instance in range(1, int(numbered.max()) + 1):
            points = (joined(polygons(numbered == instance)) / size).ravel().tolist()
            lines.append(f"{number} {' '.join(f'{point:.6f}' for point in points)}\n")
    about = facts(sample.first) | {"masks": masks}
    return [image, File(_beside(sample, "labels", ".txt"), "".join(lines).encode(), about)]


def _semantic_files(sample: Sample, classes: int, guess: bool) -> list[File]:
    image = image_file(sample)
    indices, masks = index_mask(sample, classes, guess)
    about = facts(sample.first) | {"masks": masks}
    return [image, File(_beside(sample, "annotations", ".png"), encode_png(indices), about)]
