"""From a format's name and its options to its writer."""

from collections.abc import Callable, Sequence
from os import PathLike

from cosegd.errors import UsageError
from cosegd.export import FORMATS, pictures
from cosegd.export.coco import write_coco
from cosegd.export.datasets import write_semantic, write_yolo
from cosegd.export.folder import Exported
from cosegd.export.job import Job, Options, exporting
from cosegd.export.splits import USUAL_SHARES, shares_of
from cosegd.export.spreadsheet import write_csv
from cosegd.export.webdataset import write_webdataset
from cosegd.results.selection import Selection
from cosegd.results.view import resolve

_WRITERS: dict[str, Callable[[Job], None]] = {
    "png": pictures.write_png,
    "instances": pictures.write_instances,
    "labels": pictures.write_labels,
    "yolo": write_yolo,
    "coco": write_coco,
    "semantic": write_semantic,
    "webdataset": write_webdataset,
    "cutout": pictures.write_cutout,
    "overlay": pictures.write_overlay,
    "csv": write_csv,
    "parts": pictures.write_parts,
    "regions": pictures.write_regions,
}
_ALWAYS_SPLIT = ("yolo", "semantic")


def export(
    selection: Selection,
    out: str | PathLike[str],
    format: str,
    *,
    empty: bool = False,
    guess: bool = False,
    split: Sequence[float] | str | None = None,
    polygons: bool = False,
    link: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Exported:
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    usual = USUAL_SHARES if format in _ALWAYS_SPLIT else None
    shares = usual if split is None else shares_of(split)
    options = Options(empty, guess, shares, polygons, link, workers)
    _check(format, options)
    needed, view = FORMATS[format].kind, selection.view
    found = view if view.settings else resolve(selection.store)
    if found.settings and needed not in (None, found.kind):
        hint = ": use the format regions" if found.kind == "regions" else ""
        raise UsageError(f"the format {format} needs {needed}, and these are {found.kind}{hint}")
    ordered = selection if format == "csv" else selection.in_class_order()
    only_present = needed == "masks" and not (empty or guess)
    with exporting(
        ordered, out, format, options, only_present=only_present, progress=progress
    ) as job:
        _WRITERS[format](job)
        return job.finish()


def _check(format: str, options: Options) -> None:
    if options.empty and options.guess:
        raise UsageError("an absent image gets either an --empty mask or its --guess, not both")
    if options.split and format not in (*_ALWAYS_SPLIT, "coco"):
        raise UsageError(f"--split is for the formats yolo, coco and semantic, not {format}")
    if options.polygons and format not in ("coco", "yolo"):
        raise UsageError(f"--polygons is for the format coco, not {format}")
    if options.link and not options.split:
        raise UsageError("--link is for the formats yolo and semantic, and coco with --split")
    if options.workers is not None and options.workers < 1:
        raise UsageError(f"--workers takes 1 or more, not {options.workers}")
