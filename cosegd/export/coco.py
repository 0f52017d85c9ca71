"""COCO's instance format: one file of annotations, or a whole data set with one for each split."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import IO, Any, NamedTuple

import numpy as np

from cosegd.export.classes import numbered
from cosegd.export.datasets import image_file, note_unannotated, plan_images, split_samples
from cosegd.export.job import File, Job, Options
from cosegd.export.listing import WrittenMask, written
from cosegd.export.samples import Sample, find_shared, merged
from cosegd.image.coco_masks import encode, polygons
from cosegd.results.instances import Instance
from cosegd.results.result import Result
from cosegd.text import counted
from cosegd.version import __version__

_PLAIN = "annotations.json"


class _Entry(NamedTuple):
    split: str
    files: list[File]
    image: str  # JSON objects that lack their ids
    annotations: list[str]
    masks: list[WrittenMask]


class _Draft:
    """One file's arrays. They wait on disk, since a million images' do not fit in memory."""

    def __init__(self, images: IO[bytes], annotations: IO[bytes]) -> None:
        self.arrays = {"images": images, "annotations": annotations}
        self.masks: list[WrittenMask] = []

    def add(self, key: str, ids: Mapping[str, int], rest: str) -> None:
        file = self.arrays[key]
        file.write(f"{',' if file.tell() else ''}\n{json.dumps(ids)[:-1]}, {rest[1:]}".encode())


def write_coco(job: Job) -> None:
    numbers = numbered(job.classes)
    if job.options.split:
        samples = split_samples(job, numbers)
        # Importers refuse a split that has no folder of images.
        names = {each: f"annotations/instances_{each}.json" for each, n in job.splits.items() if n}
        plan_images(job, samples, None, list(names.values()))
    else:
        shared = find_shared(job.selection, job.whole)
        samples = partial(merged, job.selection, shared, numbers, keep_copies=True)
        names = {"": _PLAIN}
        job.plan([_PLAIN])
        note_file_names(job, (sample.first for sample in samples()))
    note_unannotated(job, samples())
    with ExitStack() as stack:
        scratch = (
            stack.enter_context(tempfile.TemporaryFile(dir=job.folder.path)) for _ in count()
        )
        drafts = {split: _Draft(next(scratch), next(scratch)) for split in names}
        annotation_ids = count(1)
        for image_id, entry in enumerate(job.each(partial(_entry, job.options), samples()), 1):
            job.write(entry.files)
            draft = drafts[entry.split]
            draft.add("images", {"id": image_id}, entry.image)
            for text in entry.annotations:
                draft.add("annotations", {"id": next(annotation_ids), "image_id": image_id}, text)
            draft.masks += entry.masks
        for split, draft in drafts.items():
            if draft.masks:
                _write(job, names[split], draft, numbers)


def note_file_names(job: Job, results: Iterable[Result]) -> None:
    """For exports that hold no images, and leave it to <class>/<path> to find them."""
    roots: Counter[str | None] = Counter()
    turned = 0
    for result in results:
        source, name = result.source, os.path.join("", result.label, *result.path.split("/"))
        found = source.endswith(os.sep + name) and os.path.isfile(source)
        roots[source.removesuffix(os.sep + name) if found else None] += 1
        turned += result.orientation != 1
    root, found_there = next(((r, n) for r, n in roots.most_common() if r), ("one folder", 0))
    advice = "With --split, the formats coco and semantic write the images too, upright."
    if lost := roots.total() - found_there:
        job.notes.append(
            f"For {counted(lost, 'image')}, the file_name <class>/<path> leads to no file in "
            f"{root}. {advice}"
        )
    if turned:
        job.notes.append(
            f"The masks of {counted(turned, 'image')} fit only after the EXIF orientation is "
            f"applied. {advice}"
        )


def _write(job: Job, name: str, draft: _Draft, numbers: Mapping[str, int]) -> None:
    head = {
        "info": {"description": f"cosegd {__version__}: {job.selection.view}"},
        "licenses": [],
        "categories": [
            {"id": numbers[label], "name": label, "supercategory": ""}
            | ({"words": words} if words else {})
            for label, words in job.classes.items()
        ],
    }
    with job.folder.writing(name, masks=draft.masks) as file:
        file.write(json.dumps(head)[:-1].encode())
        for key, array in draft.arrays.items():
            file.write(f',\n"{key}": ['.encode())
            array.seek(0)
            shutil.copyfileobj(array, file)
            file.write(b"\n]")
        file.write(b"}\n")


def _entry(options: Options, sample: Sample) -> _Entry:
    first = sample.first
    files = [image_file(sample)] if sample.split else []
    name = sample.name or f"{first.label}/{first.path}"
    annotations: list[str] = []
    masks = []
    for result, category in zip(sample.results, sample.numbers, strict=True):
        instances = result.instances_of(options.guess)
        together = np.zeros((result.height, result.width), np.min_scalar_type(len(instances)))
        for number, instance in enumerate(instances, 1):
            x0, y0, x1, y1 = instance.box
            together[y0:y1, x0:x1][instance.crop] = number
        masks.append(written(result, together > 0, together, name))
        annotations += _annotations(instances, category, options.polygons)
    image = {
        "file_name": name,
        "width": first.width,
        "height": first.height,
        "orientation": 1 if sample.split else first.orientation,
        "present": any(result.present for result in sample.results),
        "source": first.source,
        "hash": first.hash,
        "masks": [{"label": m.label, "path": m.path, "digest": m.digest} for m in masks],
    }
    return _Entry(sample.split, files, json.dumps(image), annotations, masks)


def _annotations(instances: list[Instance], category: int, as_polygons: bool) -> Iterator[str]:
    for instance in instances:
        x0, y0, x1, y1 = instance.box
        if as_polygons:
            corner = np.array([x0, y0])
            shape: Any = [(ring + corner).ravel().tolist() for ring in polygons(instance.crop)]
        else:
            shape = encode(instance.mask)
        annotation = {
            "category_id": category,
            "segmentation": shape,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "area": instance.area,
            "iscrowd": 0,
            "score": instance.score,
        }
        yield json.dumps(annotation)
