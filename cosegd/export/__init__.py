"""Results as files. The table of formats imports nothing, so that `--help` stays quick."""

from typing import NamedTuple, TypedDict


class ExportOptions(TypedDict, total=False):
    guess: bool
    progress: bool


class Format(NamedTuple):
    kind: str | None  # the results that it needs; None takes masks or regions
    summary: str


FORMATS = {
    "png": Format("masks", "<class>/<stem>.png, 0 and 255"),
    "coco": Format("masks", "annotations.json, with RLE masks, boxes, areas and scores"),
    "labels": Format("masks", "<class>/<stem>.png, each pixel its class's index; classes.json"),
    "cutout": Format("masks", "<class>/<stem>.png, the object alone in RGBA"),
    "overlay": Format(None, "<class>/<stem>.jpg, the mask drawn on the image"),
    "csv": Format(None, "results.csv, a row an image"),
    "webdataset": Format("masks", "shard-000000.tar and so on, images with their masks"),
    "parts": Format("masks", "<class>/<stem>.png, the labels of a run with --parts"),
    "regions": Format("regions", "<class>/<stem>.k<K>.png, the labels that segment stored"),
}
