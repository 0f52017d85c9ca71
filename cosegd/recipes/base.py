"""What a recipe gives the engine: describe an image, fit a class, solve a group."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cosegd.datasets.picture import Picture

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
    and the like. The caller clears the mask's transparent pixels.
    """

    maps: Arrays
    confidence: float | None = None
    present: bool = True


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

    @abstractmethod
    def describe_settings(self) -> dict[str, Any]:
        """All that descriptions depend on, as JSON, with a version of the code among it."""

    @abstractmethod
    def solve_settings(self) -> dict[str, Any]:
        """The same for fitting, grouping and solving."""

    def files(self) -> tuple[Path, ...]:
        """Files that workers need, each named by its content. `backbone.delivery` finds them."""
        return ()

    @abstractmethod
    def describe(self, picture: Picture) -> Arrays:
        """The arrays to store: the same names and types for every image, of any shape."""

    def fit(self, sample: Mapping[str, Arrays]) -> Arrays:
        """Learn the class model from descriptions, by key. Each is read when it is looked up."""
        return {}

    def summarise(self, description: Arrays, model: Arrays) -> np.ndarray:
        """The vector that images are grouped by."""
        return description["summary"]

    @abstractmethod
    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        """Yield an outcome a member, in order, so that one full-size map exists at a time."""
