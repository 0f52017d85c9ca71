"""The 2010 full-affinity segmenter as a recipe, in which no image depends on another."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cosegd.errors import ImageError, UsageError
from cosegd.image.picture import Picture
from cosegd.methods.kim2010.descriptors import condensed
from cosegd.methods.kim2010.enlarging import enlarged
from cosegd.methods.kim2010.meanshift import over_segmentations
from cosegd.methods.kim2010.segmentation import Segmentation
from cosegd.methods.kim2010.settings import Descriptors, MeanShift, Solving
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Member, Outcome
from cosegd.models.backbone.cache import GRAPH_VERSION, Backbone, prepare
from cosegd.models.backbone.tokens import tokens_of
from cosegd.models.weights import SMALL

AUTO = 0  # in place of a K
MAX_K = 256  # so labels fit a byte
LAYERS = range(len(MeanShift.bandwidths) + 1)  # 0 is the pixels
SOLVERS = ("reduced", "exact")


class _LazyMaps(Mapping[str, np.ndarray]):
    """Each map is made when it is looked up, so that one exists at full size at a time."""

    def __init__(self, makers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self._makers = makers

    def __getitem__(self, name: str) -> np.ndarray:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


@dataclass(frozen=True)
class Segmenter(Recipe):
    name = "segment"
    kind = "regions"

    ks: tuple[int, ...]
    solver: str
    backbone: Backbone | None
    layers: bool  # whether each layer's segmentation is kept too
    pixel: tuple[int, int] | None  # x and y of the pixel whose affinities are kept
    group_size: int = 1
    fit_sample: int = 0
    read_side: int = 500
    mean_shift: MeanShift = MeanShift()
    descriptors: Descriptors = Descriptors()
    solving: Solving = Solving()

    def describe_settings(self) -> dict[str, Any]:
        settings = {"version": 1, "side": self.read_side, **asdict(self.mean_shift)}
        if self.backbone is None:
            return settings
        backbone = {"graph": GRAPH_VERSION, "weights": self.backbone.weights}
        return {**settings, **backbone, **asdict(self.descriptors)}

    def solve_settings(self) -> dict[str, Any]:
        return {
            "version": 1,
            "ks": list(self.ks),
            "solver": self.solver,
            "layers": self.layers,
            "affinity": self.pixel and list(self.pixel),
            **asdict(self.solving),
        }

    def files(self) -> tuple[Path, ...]:
        return (self.backbone.graph,) if self.backbone else ()

    def describe(self, picture: Picture) -> Arrays:
        arrays = {"layers": over_segmentations(picture.rgb, self.mean_shift).astype(np.uint16)}
        if self.backbone:
            tokens = tokens_of(self.backbone.graph, picture, self.descriptors.patches)
            arrays["patches"] = condensed(tokens.patches, self.descriptors.components)
        return arrays

    def segmentation(self, picture: Picture, description: Arrays) -> Segmentation:
        """Raises ImageError if the image cannot give what is asked."""
        height, width = picture.shape
        if self.pixel and not (self.pixel[0] < width and self.pixel[1] < height):
            raise ImageError(f"the pixel {self.pixel} lies outside this {width}x{height} image")
        layers, patches, most = description["layers"], description.get("patches"), max(self.ks)
        exact = self.solver == "exact"
        found = Segmentation(picture.rgb, layers, patches, self.solving, exact=exact, most=most)
        if most > found.atom_count:
            raise ImageError(
                f"K is {most}, and this image can give at most {found.atom_count}: "
                "choose a smaller K, or auto"
            )
        return found

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        for member in members:
            picture = member.picture()
            found = self.segmentation(picture, member.description)
            makers = {
                f"layer{layer}-k{k}" if layer else f"k{k}": partial(
                    label_map, found, picture, k, layer
                )
                for k in self.ks
                for layer in (LAYERS if self.layers else [0])
            }
            if self.pixel:
                makers["affinity"] = partial(_affinity_image, found, picture, self.pixel)
            yield Outcome(_LazyMaps(makers))


def label_map(found: Segmentation, picture: Picture, k: int, layer: int) -> np.ndarray:
    return enlarged(found.labels(found.chosen_k if k == AUTO else k, layer), picture.shape)


def affinity_map(found: Segmentation, picture: Picture, pixel: tuple[int, int]) -> np.ndarray:
    row, column = (
        (2 * position + 1) * working // (2 * own)
        for position, working, own in zip(
            pixel[::-1], picture.rgb.shape, picture.shape, strict=False
        )
    )
    return cv2.resize(found.affinity(row, column).astype(np.float32), picture.shape[::-1])


def _affinity_image(found: Segmentation, picture: Picture, pixel: tuple[int, int]) -> np.ndarray:
    """White starts at the 99th percentile, or the peak at the pixel would leave the rest black."""
    values = affinity_map(found, picture, pixel)
    step = max(1, max(values.shape) // max(picture.rgb.shape))
    low, high = float(values.min()), float(np.percentile(values[::step, ::step], 99))
    if high - low <= 1e-3 * high:  # nearly all of the image is alike
        high = float(values.max())
    if high == low:
        return np.full(values.shape, 255, np.uint8)
    values -= low
    return cv2.convertScaleAbs(values, alpha=255 / (high - low))


def checked_k(k: object) -> int:
    if isinstance(k, str) and k == "auto":
        return AUTO
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= MAX_K:
        raise UsageError(f"K must be a whole number from 1 to {MAX_K}, or auto, not {k!r}")
    return int(k)


def build(
    ks: Iterable[object],
    *,
    solver: str = "reduced",
    descriptors: bool = False,
    weights: str | PathLike[str] | None = None,
    layers: bool = False,
    pixel: tuple[int, int] | None = None,
) -> Segmenter:
    if not (checked := tuple(sorted(set(map(checked_k, ks))))):
        raise UsageError("the list of K is empty")
    if solver not in SOLVERS:
        raise UsageError(f"unknown solver {solver!r}: choose from {', '.join(SOLVERS)}")
    if weights is not None and not descriptors:
        raise UsageError("weights are only used with descriptors")
    if pixel is not None:
        if not all(isinstance(position, Integral) and position >= 0 for position in pixel):
            raise UsageError(f"a pixel is two whole numbers from 0, not {pixel}")
        pixel = int(pixel[0]), int(pixel[1])
    backbone = prepare(weights or SMALL) if descriptors else None
    return Segmenter(checked, solver, backbone, layers, pixel)
