"""A small data set with known masks: objects cut from photographs, and put on other backgrounds.

The photographs ship in the wheels of scikit-image (CC0 or public domain) and scikit-learn
(china.jpg by danielbuechele and flower.jpg by vultilion, on Flickr under CC BY 2.0).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from scipy import ndimage

CLASSES = ("cat", "cup", "flower", "pagoda")
_SIZE = (400, 300)

# fmt: off
_CAT = (
    (2, 0), (62, 0), (110, 26), (160, 8), (230, 0), (300, 8), (335, 16), (356, 0), (398, 0),
    (384, 40), (364, 78), (364, 130), (358, 180), (342, 225), (316, 262), (292, 292), (250, 300),
    (200, 296), (140, 270), (80, 232), (42, 185), (28, 130), (30, 80), (12, 40),
)
_PAGODA = (
    (198, 30), (214, 30), (218, 56), (262, 98), (320, 118), (304, 138), (302, 156), (332, 174),
    (320, 190), (320, 232), (352, 252), (340, 272), (338, 312), (368, 334), (340, 360),
    (270, 374), (200, 362), (150, 340), (76, 328), (76, 284), (62, 266), (96, 240), (98, 192),
    (84, 174), (112, 158), (112, 136), (94, 112), (152, 94), (196, 56),
)
# fmt: on

# A photograph, the part of it to use and, for a grey one, the colours of its darks and lights.
_BACKGROUNDS = (
    ("grass.png", (0, 0, 512, 512), ("#16300f", "#b5d878")),
    ("brick.png", (0, 0, 512, 512), ("#2c3440", "#e4e8ee")),
    ("rocket.jpg", (90, 0, 300, 400), None),
    ("gravel.png", (0, 0, 512, 512), ("#2a241c", "#e6dcc8")),
    ("china.jpg", (370, 130, 640, 427), None),
    ("flower.jpg", (445, 0, 640, 380), None),
    ("hubble_deep_field.jpg", (0, 0, 1000, 872), None),
    ("clock_motion.png", (0, 0, 130, 300), ("#123c5a", "#d8f4ff")),
)


@dataclass(frozen=True)
class Composed:
    label: str
    name: str
    rgb: np.ndarray
    mask: np.ndarray


def compose(
    classes: Sequence[str] = CLASSES, per_class: int = 6, seed: int = 0
) -> Iterator[Composed]:
    """An image depends on the seed, its class and its number alone."""
    for label in classes:
        for number in range(per_class):
            kind = CLASSES.index(label)
            random = np.random.default_rng([seed, kind, number])
            scene = _background((3 * kind + number) % len(_BACKGROUNDS), random)
            thing = _placed(_cut_out(label), random)
            scene.paste(thing, mask=thing)
            mask = np.asarray(thing.getchannel("A")) >= 128
            yield Composed(label, f"{number + 1:02}.jpg", np.array(scene), mask)


def write_composed(
    folder: Path, classes: Sequence[str] = CLASSES, per_class: int = 6, seed: int = 0
) -> list[Composed]:
    """Save them as `folder/<class>/<name>`."""
    images = list(compose(classes, per_class, seed))
    for image in images:
        (folder / image.label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.rgb).save(folder / image.label / image.name, quality=92)
    return images


@cache
def _photograph(name: str) -> Image.Image:
    home = "sklearn/datasets/images" if name in ("china.jpg", "flower.jpg") else "skimage/data"
    package, _, folder = home.partition("/")
    with files(package).joinpath(folder, name).open("rb") as file:
        return Image.open(file).convert("RGB")


@cache
def _cut_out(label: str) -> Image.Image:
    names = {"cat": "chelsea.png", "cup": "coffee.png", "flower": "flower.jpg"}
    photograph = _photograph(names.get(label, "china.jpg"))
    pixels = np.asarray(photograph).astype(int)
    outline = Image.new("1", photograph.size)
    draw = ImageDraw.Draw(outline)
    if label == "cup":
        draw.ellipse((78, 72, 478, 388), fill=1)
        draw.ellipse((173, 19, 408, 208), fill=1)
    elif label == "flower":
        draw.ellipse((160, 75, 460, 366), fill=1)
    else:
        draw.polygon(_CAT if label == "cat" else _PAGODA, fill=1)
    inside = np.array(outline)
    if label == "flower":
        inside &= pixels[..., 0] > pixels[..., 2] + 30
    if label == "pagoda":
        inside &= pixels.min(axis=2) < 185  # not the sky
    pieces, _ = ndimage.label(ndimage.binary_fill_holes(inside))
    largest = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    thing = photograph.copy()
    thing.putalpha(Image.fromarray(largest).convert("L").filter(ImageFilter.GaussianBlur(0.8)))
    return thing.crop(thing.getbbox())


def _background(number: int, random: np.random.Generator) -> Image.Image:
    name, box, tints = _BACKGROUNDS[number]
    image = _photograph(name).crop(box)
    if tints:
        image = ImageOps.colorize(image.convert("L"), *tints)
    return ImageOps.fit(image, _SIZE, centering=(random.random(), random.random()))


def _placed(thing: Image.Image, random: np.random.Generator) -> Image.Image:
    """Lit, mirrored, turned, scaled and moved at random, on a clear sheet."""
    thing = ImageEnhance.Brightness(thing).enhance(random.uniform(0.9, 1.15))
    if random.random() < 0.5:
        thing = ImageOps.mirror(thing)
    thing = thing.rotate(random.uniform(-14, 14), Image.Resampling.BICUBIC, expand=True)
    side = round(_SIZE[1] * random.uniform(0.55, 0.85))
    thing = ImageOps.contain(thing.crop(thing.getbbox()), (side, side), Image.Resampling.LANCZOS)
    left, top = (int(random.integers(8, _SIZE[axis] - thing.size[axis] - 8)) for axis in (0, 1))
    sheet = Image.new("RGBA", _SIZE)
    sheet.paste(thing, (left, top))
    return sheet
