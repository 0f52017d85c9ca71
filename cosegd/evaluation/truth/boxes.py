"""Truth boxes, from ImageNet's and VOC's XML and from `LOC_val_solution.csv`."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from cosegd.errors import CosegdError
from cosegd.evaluation.truth.vocabularies import VOC, canonical
from cosegd.sources.names import is_wnid, stem_of_image
from cosegd.sources.solution import SOLUTION_COLUMNS
from cosegd.sources.tables import read_table

Box = tuple[float, float, float, float]  # x0, y0, x1, y1

MAX_XML_BYTES = 8 << 20
MAX_TABLE_BYTES = 512 << 20
_SIDES = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class Annotation:
    objects: tuple[tuple[str, Box], ...]
    size: tuple[float, float] | None = None  # the width and height that the boxes were drawn at
    only_named: bool = False  # it lists every class, so boxes of other names are of other things

    def boxes(self, label: str, width: int, height: int, orientation: int = 1) -> list[Box]:
        """The boxes of the class `label`, on the upright image."""
        across, down = self.size or (width, height)
        # Sides that are the wrong way round show that the annotator's tool ignored EXIF.
        sideways = orientation >= 5 and (across - down) * (width - height) < 0
        found = []
        for x0, y0, x1, y1 in self._of_class(canonical(label)):
            xs, ys = (x0, x1), (y0, y1)
            if sideways:
                xs = (down - y0, down - y1) if orientation in (6, 7) else (y0, y1)
                ys = (across - x0, across - x1) if orientation in (7, 8) else (x0, x1)
            drawn = (down, across) if sideways else (across, down)
            x0, x1 = sorted(min(max(x * width / drawn[0], 0), width) for x in xs)
            y0, y1 = sorted(min(max(y * height / drawn[1], 0), height) for y in ys)
            if x0 < x1 and y0 < y1:
                found.append((x0, y0, x1, y1))
        return found

    def _of_class(self, wanted: str) -> list[Box]:
        named = [(canonical(name), box) for name, box in self.objects]
        if is_wnid(wanted):  # some of ImageNet's files have a word in place of the wnid
            return [box for name, box in named if name == wanted or not is_wnid(name)]
        own = [box for name, box in named if name == wanted]
        if own or self.only_named:
            return own
        return [box for name, box in named if not (wanted in VOC and name in VOC)]


def read_xml(file: Path) -> Annotation:
    """The file's own name says which image it is of, since `filename` inside is often wrong."""
    try:
        root = ElementTree.fromstring(read_limited(file, MAX_XML_BYTES).lstrip())
        objects = tuple(
            (element.findtext("{*}name", ""), _box([box.findtext("{*}" + s, "") for s in _SIDES]))
            for element in root.iterfind(".//{*}object")
            for box in element.iterfind("{*}bndbox")  # not those of its parts, such as a hand
        )
        return Annotation(objects, _size(root))
    except (ParseError, ValueError, LookupError) as error:
        raise CosegdError(f"the annotation {file} cannot be read: {error}") from None


def read_solution(file: Path) -> dict[str, Annotation]:
    """By image name without extension. An image may have several rows."""
    objects: dict[str, list[tuple[str, Box]]] = {}
    data = read_limited(file, MAX_TABLE_BYTES)
    for line, (image, text) in read_table(data, str(file), SOLUTION_COLUMNS):
        if not image or not (words := text.split()):
            continue
        try:
            if len(words) % 5:
                raise ValueError("each box is a class and four numbers")
            found = [(words[n], _box(words[n + 1 : n + 5])) for n in range(0, len(words), 5)]
        except ValueError as error:
            raise CosegdError(f"{file}, line {line}: {error}") from None
        objects.setdefault(stem_of_image(image), []).extend(found)
    return {image: Annotation(tuple(found)) for image, found in objects.items()}


def read_limited(file: Path, most: int) -> bytes:
    if (size := file.stat().st_size) > most:
        raise CosegdError(f"{file} has {size:,} bytes, over the limit of {most >> 20} MiB")
    return file.read_bytes()


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{text.strip()[:40]!r} is not a number of pixels")


def _box(texts: list[str]) -> Box:
    x0, y0, x1, y1 = map(_number, texts)
    return x0, y0, x1, y1


def _size(root: Element) -> tuple[float, float] | None:
    """Labelling tools leave it out, empty or 0 when they do not know it."""
    texts = (root.findtext("{*}size/{*}" + side, "").strip() for side in ("width", "height"))
    width, height = (_number(text or "0") for text in texts)
    return (width, height) if width > 0 and height > 0 else None
