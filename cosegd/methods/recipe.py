"""What a recipe gives the engine: describe an image, fit a class, solve a group."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cosegd.errors import ImageError, UsageError
from cosegd.image.picture import Picture
from cosegd.image.sharpening import Sharpening
from cosegd.methods.stages import (
    Arrays,
    ClassStage,
    GroupStage,
    Guidance,
    ImageStage,
    MaskStage,
    Member,
    Outcome,
    Stage,
)


@dataclass(frozen=True, kw_only=True)
class _Additions:
    """What the registry gives any recipe."""

    added: tuple[MaskStage, ...] = ()  # stages after the solve
    edges: Sharpening | None = None  # finds a large photograph's outline again at its own size
    options: tuple[tuple[str, Any], ...] = ()  # the user's choices, which build it again


class Recipe(_Additions, ABC):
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

    def stages(self) -> tuple[Stage, ...]:
        """What the engine runs."""
        fit = ClassStage(
            name="fit",
            settings={"sample": self.fit_sample, **self.fit_settings()},
            batch_size=self.fit_sample,
            warm_up=self.warm_up,
            work=self.fit,
        )
        solve = GroupStage(
            name="solve",
            settings=self.solve_settings() | ({"edges": asdict(self.edges)} if self.edges else {}),
            batch_size=self.group_size,
            warm_up=self.warm_up,
            work=self.solve,
        )
        return *self.image_stages(), *([fit] if self.kind == "masks" else []), solve, *self.added

    def image_stages(self) -> tuple[ImageStage, ...]:
        """Together they give what `describe` does. A recipe may split that work, for a GPU."""
        whole = ImageStage(
            name="describe",
            settings=self.describe_settings(),
            files=self.files(),
            warm_up=self.warm_up,
            work=self._describe_each,
        )
        return (whole,)

    def _describe_each(self, members: Sequence[Member]) -> Iterator[Arrays]:
        return (self.describe(member.picture()) for member in members)

    def warm_up(self) -> None:
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        with suppress(ImageError):
            self.describe(Picture(noise, (64, 64)))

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
