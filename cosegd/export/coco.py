"""COCO's instance format, written as a stream."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from cosegd.export.job import Job
from cosegd.version import __version__

_NAME = "annotations.json"


def write_coco(job: Job) -> None:
    numbers = job.class_numbers()
    info = {"description": f"cosegd {__version__}: {job.selection.view}"}
    job.plan([_NAME])
    with job.folder.writing(_NAME) as file:
        file.write(f'{{"info": {json.dumps(info)}, "licenses": []'.encode())
        _write_array(file, "categories", ({"id": n, "name": label} for label, n in numbers.items()))
        _write_array(file, "images", _images(job))
        _write_array(file, "annotations", _annotations(job, numbers))
        file.write(b"}\n")


def run_lengths(mask: np.ndarray) -> str:
    """COCO's compressed RLE.

    Runs go down the columns and start with background. From the fourth on, each is stored less
    the run two before it, as signed groups of 5 bits, low ones first; a sixth bit means "more".
    """
    flat = mask.ravel("F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    runs = np.diff(changes, prepend=0, append=flat.size)
    runs[3:] -= runs[1:-2].copy()
    codes = bytearray()
    for run in runs.tolist():
        while not -16 <= run < 16:
            codes.append(48 + 32 + (run & 31))
            run >>= 5
        codes.append(48 + (run & 31))
    return codes.decode()


def _write_array(file: IO[bytes], key: str, items: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{key}": ['.encode())
    for number, item in enumerate(items):
        file.write((b",\n" if number else b"\n") + json.dumps(item).encode())
    file.write(b"\n]")


def _images(job: Job) -> Iterator[dict[str, Any]]:
    for number, result in enumerate(job.selection, 1):
        job.images += 1
        yield {
            "id": number,
            "file_name": f"{result.label}/{result.path}",
            "width": result.width,
            "height": result.height,
            "orientation": result.orientation,
            "present": result.present,
            "source": result.source,
        }


def _annotations(job: Job, numbers: dict[str, int]) -> Iterator[dict[str, Any]]:
    for number, result in enumerate(job.counting(job.selection), 1):
        area, box = job.extent(result)
        if box is not None:
            x0, y0, x1, y1 = box
            counts = run_lengths(result.shown(job.guess))
            yield {
                "id": number,
                "image_id": number,
                "category_id": numbers[result.label],
                "segmentation": {"size": [result.height, result.width], "counts": counts},
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": area,
                "iscrowd": 0,
                "score": 1.0 if result.confidence is None else result.confidence,
            }
