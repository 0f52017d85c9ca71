"""What a folder of ground truth holds."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from cosegd.errors import CosegdError, UsageError
from cosegd.evaluation.truth.boxes import Annotation, read_solution
from cosegd.evaluation.truth.coco import CocoImage, read_coco
from cosegd.markers import EXPORT_LIST
from cosegd.sources.names import is_hidden

_KINDS = {
    **dict.fromkeys((".png", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".pbm"), "mask"),
    **dict.fromkeys((".jpg", ".jpeg"), "photo"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "table"),
    ".json": "json",
    ".xml": "boxes",
    ".mat": "regions",
    ".seg": "seg",
}
_OF_INSTANCES = re.compile(r"segmentation_?object|instances?([-_ ]?(masks?|maps?|ids))?")
_OF_PHOTOS = ("images", "jpegimages")


@dataclass(frozen=True, eq=False)
class Truth:
    name: str  # folded, without its extension
    folders: tuple[str, ...]  # folded, from the truth folder's own name down
    files: tuple[Path, ...]  # several only for .seg, which has a file for each annotator
    annotation: Annotation | None = None  # for a row of a table
    row: str = ""  # the name of that row or of a COCO image, as it is spelt there
    coco: CocoImage | None = None

    def __str__(self) -> str:
        return f"{self.row} in {self.files[0]}" if self.row else str(self.files[0])


@dataclass(frozen=True)
class Catalogue:
    truths: dict[str, list[Truth]]  # of "mask", "instances", "coco", "boxes" and "regions"
    files: Counter[str]  # all that were seen, by what they are


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def find_truths(place: Path, photo_folders: Collection[Path] = ()) -> Catalogue:
    """Images in `photo_folders` are no masks."""
    if not place.exists():
        raise UsageError(f"the truth {place} does not exist")
    # A folder of masks may lie inside a source, if it is named itself.
    photos = set(photo_folders).difference(place.resolve().parents)
    numbered = _is_export_of_instances(place)
    found: dict[str, list[Truth]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for folders, real, files in _walk(place):
        among_photos = not photos.isdisjoint((real, *real.parents))
        masks = "instances" if numbered or any(map(_OF_INSTANCES.fullmatch, folders)) else "mask"
        if any(name in _OF_PHOTOS for name in folders[1:]):
            masks = "photo"
        for file in files:
            kind = _KINDS.get(file.suffix.lower(), "other")
            if among_photos and kind in ("mask", "photo"):
                seen["among the store's own images"] += 1
                continue
            seen[file.suffix.lower() or "with no extension"] += 1
            if kind != "other":
                truth = Truth(fold(file.stem), folders, (file,))
                found[masks if kind == "mask" else kind].append(truth)

    for truth in _coco_images([truth.files[0] for truth in found["json"]]):
        found["coco" if truth.coco else "boxes"].append(truth)
    known = {truth.name for truth in found["boxes"]}
    for table in found["table"]:
        for image, annotation in _rows(table.files[0], named=table.files[0] == place).items():
            if (name := fold(image)) not in known:
                known.add(name)
                found["boxes"].append(Truth(name, (), table.files, annotation, image))
    annotators = defaultdict(list)
    for truth in found["seg"]:
        annotators[truth.name].append(truth.files[0])
    for name in annotators.keys() - {truth.name for truth in found["regions"]}:
        found["regions"].append(Truth(name, (), tuple(annotators[name])))
    truths = {kind: found[kind] for kind in ("mask", "instances", "coco", "boxes", "regions")}
    # JPEGs are nearly always the photographs, so they are masks only where nothing else is truth.
    return Catalogue(truths if any(truths.values()) else truths | {"mask": found["photo"]}, seen)


def _is_export_of_instances(place: Path) -> bool:
    with suppress(OSError), open(place / EXPORT_LIST, "rb") as lines:
        return b'"format": "instances"' in lines.readline()
    return False


def _coco_images(files: list[Path]) -> Iterator[Truth]:
    """COCO's own folder also has captions, key points and stuff, for the same images."""
    for file in [file for file in files if "instances" in file.name.lower()] or files:
        for image in read_coco(file):
            path = PureWindowsPath(image.file_name)  # takes either kind of slash
            boxes = image.boxes()
            name, folders = fold(path.stem), tuple(map(fold, path.parent.parts))
            yield Truth(name, folders, (file,), boxes, image.file_name, None if boxes else image)


def _walk(place: Path) -> Iterator[tuple[tuple[str, ...], Path, list[Path]]]:
    if not place.is_dir():
        yield (), place.resolve().parent, [place]
        return
    top = Path(os.path.abspath(place))
    for parent, folders, files in _top_down(top):
        real = parent.resolve()
        # A link to a folder that the walk is already in would never end.
        above = {folder.resolve() for folder in parent.parents}
        folders[:] = [] if real in above else sorted(f for f in folders if not is_hidden(f))
        if real not in above:
            names = top.name, *parent.relative_to(top).parts
            shown = [parent / name for name in sorted(files) if not is_hidden(name)]
            yield tuple(map(fold, names)), real, shown


def _top_down(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    def fail(error: OSError) -> None:
        raise CosegdError(f"the truth {error.filename} cannot be read: {error.strerror}")

    for parent, folders, files in os.walk(top, onerror=fail, followlinks=True):
        yield Path(parent), folders, files


def _rows(file: Path, *, named: bool) -> dict[str, Annotation]:
    """Other tables lie among truth too, and Kaggle's sample submission has the same columns."""
    name = file.name.lower()
    if named or "solution" in name:
        return read_solution(file)
    if "submission" not in name and not name.endswith(".txt"):
        with suppress(UsageError):
            return read_solution(file)
    return {}
