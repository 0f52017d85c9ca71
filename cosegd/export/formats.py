"""Each format's writer."""

import csv
import io
import json
from collections.abc import Callable
from os import PathLike

import numpy as np
from PIL import Image

from cosegd.errors import UsageError
from cosegd.export import FORMATS
from cosegd.export.coco import write_coco
from cosegd.export.folder import Exported
from cosegd.export.job import CLASS_LIST, Job, exporting
from cosegd.export.webdataset import write_webdataset
from cosegd.image.drawing import cut_out, encode_jpeg, encode_png
from cosegd.results.result import Result
from cosegd.results.selection import Selection
from cosegd.results.view import resolve

_OVERLAY_SIDE = 16384  # JPEG has a limit, and viewers have lower ones
_IGNORED = 255  # the index that training code commonly leaves out of the loss
_CSV_COLUMNS = "label path confidence present area x0 y0 x1 y1 width height orientation group hash"


def export(
    selection: Selection,
    out: str | PathLike[str],
    format: str,
    *,
    guess: bool = False,
    progress: bool = True,
) -> Exported:
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    needed, view = FORMATS[format].kind, selection.view
    found = view if view.settings else resolve(selection.store)
    if found.settings and needed not in (None, found.kind):
        hint = ": use the format regions" if found.kind == "regions" else ""
        raise UsageError(f"the format {format} needs {needed}, and these are {found.kind}{hint}")
    with exporting(selection.in_class_order(), out, format, guess=guess, progress=progress) as job:
        _WRITERS[format](job)
        return job.finish()


def write_regions(job: Job, *, class_folders: bool = True) -> None:
    if job.selection:
        suffixes = {f".{name}.png": name for name in job.selection[0].map_names}
        job.write_each(
            list(suffixes),
            lambda result, suffix: encode_png(result.map(suffixes[suffix])),
            class_folders=class_folders,
        )


def _write_png(job: Job) -> None:
    job.write_each([".png"], lambda result, _: encode_png(result.shown(job.guess)))


def _write_parts(job: Job) -> None:
    job.write_each([".png"], lambda result, _: encode_png(result.parts))


def _write_cutout(job: Job) -> None:
    job.write_each([".png"], lambda r, _: encode_png(cut_out(r.image, r.shown(job.guess))))


def _write_overlay(job: Job) -> None:
    job.write_each([".jpg"], lambda r, _: encode_jpeg(r.draw(_OVERLAY_SIDE, guess=job.guess), 90))


def _write_labels(job: Job) -> None:
    numbers = job.class_numbers()
    if len(numbers) > np.iinfo(np.uint16).max:
        raise UsageError(f"a PNG cannot tell {len(numbers):,} classes apart: use the format png")
    depth = np.uint8 if len(numbers) < _IGNORED else np.uint16

    def encode(result: Result, suffix: str) -> bytes:
        return encode_png(Image.fromarray(result.shown(job.guess) * depth(numbers[result.label])))

    job.plan([CLASS_LIST])
    job.write_each([".png"], encode)
    job.folder.write(CLASS_LIST, json.dumps(["background", *numbers], indent=0).encode())


def _write_csv(job: Job) -> None:
    name = "results.csv"
    job.plan([name])
    with job.folder.writing(name) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        # Every text is quoted, so that a spreadsheet that splits at semicolons splits no name.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*_CSV_COLUMNS.split(), "source"])
        for r in job.counting(job.selection):
            area, box = job.extent(r)
            mask = r.confidence, r.present, area, *(box or [None] * 4)
            image = r.width, r.height, r.orientation, r.group, r.hash
            writer.writerow([_inert(r.label), _inert(r.path), *mask, *image, _inert(r.source)])
            job.images += 1
        text.detach()


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. Drop one to undo it."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(
        ("\t", "\r", "\n", "'")
    )
    return f"'{text}" if risky else text


_WRITERS: dict[str, Callable[[Job], None]] = {
    "png": _write_png,
    "coco": write_coco,
    "labels": _write_labels,
    "cutout": _write_cutout,
    "overlay": _write_overlay,
    "csv": _write_csv,
    "webdataset": write_webdataset,
    "parts": _write_parts,
    "regions": write_regions,
}
