"""What a recipe gives the engine: describe an image, fit a class, solve a group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cosegd.errors import UsageError
from cosegd.image.picture import Picture

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Member:
    """One image of a group."""

    key: str  # its content hash, the only identity that the mathematics sees
    description: Arrays
    picture: Callable[[], Picture]  # decodes it again; call it once, and do not keep the result


@dataclass(frozen=True)
class Outcome:
    """What is kept of one image.

    Maps are boolean, uint8 or uint16, at the picture's `shape`. A cosegmentation has "mask", its
    best guess even where the class is not present, and may have "parts". A segmentation has "k10"
    and the like. The caller clears the mask's transparent pixels. A refiner adds "instances", which
    numbers the mask's pixels from 1, and their `scores` in that order, the highest first.
    """

    maps: Arrays
    confidence: float | None = None
    present: bool = True
    scores: Sequence[float] | None = None


@dataclass(frozen=True)
class Corrected:
    """An image of the class with a person's mask."""

    description: Arrays
    mask: Callable[[], np.ndarray]  # boolean, at the image's full size; empty if it shows nothing


@dataclass(frozen=True)
class Guidance:
    """What a fit may know beyond its own sample."""

    reference: Sequence[Arrays] = ()  # images of other classes, as `as_reference` reduced them
    corrected: Sequence[Corrected] = ()


class Recipe(ABC):
    """A choice of parts and their settings. It travels with each task, so it is small.

    Every method is a pure function of its arguments and the settings. Images always come in the
    order of their keys.
    """

    name: ClassVar[str]
    kind: ClassVar[str] = "masks"  # or "regions", where no image depends on another
    fit_arrays: ClassVar[tuple[str, ...] | None] = None  # all that `fit` needs, if not everything
    summary_arrays: ClassVar[tuple[str, ...]] = ("summary",)  # all that `summarise` is given

    group_size: int  # the largest group
    fit_sample: int  # the most images that `fit` is given
    read_side: int  # decoding may shrink an image, down to this long side

    @property
    def reference_size(self) -> int:
        """The most images of other classes that `fit` is given."""
        return 0

    @property
    def corrections_used(self) -> int:
        """The most corrected images that `fit` is given."""
        return 0

    @abstractmethod
    def describe_settings(self) -> dict[str, Any]:
        """All that descriptions depend on, as JSON, with a version of the code among it."""

    @abstractmethod
    def solve_settings(self) -> dict[str, Any]:
        """The same for grouping and solving."""

    def fit_settings(self) -> dict[str, Any]:
        """The same for `as_reference` and `fit`."""
        return {}

    def files(self) -> tuple[Path, ...]:
        """Files that workers need, each named by its content. `models.delivery` finds them."""
        return ()

    @abstractmethod
    def describe(self, picture: Picture) -> Arrays:
        """The arrays to store: the same names and types for every image, of any shape."""

    def as_reference(self, description: Arrays) -> Arrays:
        """The little that other classes' fits need of an image. The index keeps it for good."""
        return {}

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        """Learn the class model from descriptions, by key. Each is read when it is looked up."""
        return {}

    def match(self, description: Arrays, models: Sequence[Arrays]) -> np.ndarray:
        """How surely an unlabelled image shows each model's class: up to 1, or 0 if not at all."""
        raise UsageError(f"the {self.name} recipe cannot tell classes apart")

    def summarise(self, description: Arrays, model: Arrays) -> np.ndarray:
        """The vector that images are grouped by."""
        return description["summary"]

    @abstractmethod
    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        """Yield an outcome a member, in order, so that one full-size map exists at a time."""
