"""Results as files. The table of formats imports nothing, so that `--help` stays quick."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

FormatName = Literal[
    "png",
    "instances",
    "labels",
    "yolo",
    "coco",
    "semantic",
    "webdataset",
    "cutout",
    "overlay",
    "csv",
    "parts",
    "regions",
]


class ExportOptions(TypedDict, total=False):
    """How an export is written.

    Attributes
    ----------
    empty : bool
        Write absent images with an empty mask. By default they are left out, and counted.
    guess : bool
        Write absent images with their best guess.
    split : list of float
        The shares of train, val and perhaps test. "yolo" and "semantic" take ``(0.8, 0.2)``
        by default. With a split, "coco" is a whole data set too.
    polygons : bool
        "coco" gets polygons instead of run lengths.
    link : bool
        A data set links to the photographs that need no change, and does not copy them.
    workers : int
        The most processes; by default, one for each core.
    progress : bool
        Show a progress bar.
    """

    empty: bool
    guess: bool
    split: Sequence[float] | str | None
    polygons: bool
    link: bool
    workers: int | None
    progress: bool


class Format(NamedTuple):
    kind: Literal["masks", "regions"] | None  # the results that it needs; None takes either
    summary: str


FORMATS = {
    "png": Format("masks", "<class>/<stem>.png, 0 and 255"),
    "instances": Format("masks", "<class>/<stem>.png, 0 and each instance's number"),
    "labels": Format("masks", "<class>/<stem>.png, each pixel its class's index; classes.json"),
    "yolo": Format("masks", "a data set for Ultralytics: data.yaml, images and labels"),
    "coco": Format("masks", "annotations.json; with --split, a data set with its images"),
    "semantic": Format("masks", "a data set of images and index masks; classes.json"),
    "webdataset": Format("masks", "shard-000000.tar and so on, images with their masks"),
    "cutout": Format("masks", "<class>/<stem>.png, the object alone in RGBA"),
    "overlay": Format(None, "<class>/<stem>.jpg, the instances drawn on the image"),
    "csv": Format(None, "results.csv, a row an image"),
    "parts": Format("masks", "<class>/<stem>.png, the labels of a run with --parts"),
    "regions": Format("regions", "<class>/<stem>.k<K>.png, the labels that segment stored"),
}
