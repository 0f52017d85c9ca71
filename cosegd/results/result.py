"""One image's result. Its maps and its picture are read when they are asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import Row, bindparam, select

from cosegd.errors import CosegdError, ImageError, SourceError, UsageError
from cosegd.results.instances import Box, Instance, instances_in
from cosegd.results.view import Snapshot, View
from cosegd.store.index import Index
from cosegd.store.maps import decode_map
from cosegd.store.schema import corrections, maps, outcomes
from cosegd.store.settings import Settings
from cosegd.text import printable

if TYPE_CHECKING:
    from scipy import sparse

    from cosegd.image.picture import Picture
    from cosegd.methods.common.hierarchy import Hierarchy
    from cosegd.store.corrections import Subject

_NAMES = select(maps.c.name).where(maps.c.outcome_id == bindparam("outcome"))
_DATA = _NAMES.with_only_columns(maps.c.data).where(maps.c.name == bindparam("name"))
_SCORES = select(outcomes.c.scores).where(outcomes.c.id == bindparam("outcome"))
_DRAWN = select(corrections.c.mask, corrections.c.instance_map).where(
    corrections.c.id == bindparam("correction")
)


class Component(NamedTuple):
    """One connected piece of a mask."""

    box: Box
    area: int
    crop: np.ndarray  # boolean, the size of the box


@dataclass(frozen=True, repr=False)
class Result:
    """One image's result.

    Every array is upright and at the image's full size. Each access reads it afresh.

    Attributes
    ----------
    path : str
        Relative to its class.
    source, hash : str
        Where the file was read, and the key of its bytes.
    group : int
        Which images were solved together, from 0 in each class.
    width, height, orientation : int
        The upright size, and the EXIF orientation that was applied, from 1 to 8.
    confidence : float or None
        How far to trust the mask, from 0 to 1. A person's mask has 1.
    present : bool
        Whether the class is in the image.
    checked, rejected : bool
        Whether a person drew or accepted the mask, and whether one rejected the image.
    guess_area, guess_box
        As `area` and `box`, for `guess`.
    """

    _store: Index = field(compare=False)
    _select: Callable[[Index, View, dict[str, Any]], Sequence["Result"]] = field(compare=False)
    _snapshot: Snapshot
    path: str
    source: str
    group: int
    hash: str
    width: int
    height: int
    orientation: int
    confidence: float | None
    present: bool
    checked: bool
    rejected: bool
    _outcome: int
    _correction: int | None
    guess_area: int | None
    guess_box: Box | None

    @property
    def label(self) -> str:
        """Its class."""
        return self._snapshot.label

    @property
    def words(self) -> str | None:
        """The words for a wnid, where a file of them was found."""
        return self._snapshot.words

    @property
    def settings(self) -> Settings:
        """What it was made with. `str` gives the recipe, preset and refiner in words."""
        return self._snapshot.settings

    @property
    def corrected(self) -> bool:
        """Whether the mask is a person's, and not ours."""
        return self._correction is not None

    @property
    def subject(self) -> "Subject":
        from cosegd.store.corrections import Subject

        class_id = self._snapshot.class_id
        return Subject(class_id, self.hash, self.path, self.width, self.height, self._outcome)

    @property
    def area(self) -> int:
        """The mask's pixels."""
        return (self.guess_area or 0) if self.present else 0

    @property
    def box(self) -> Box | None:
        """``(x0, y0, x1, y1)``, end exclusive, or None if the mask is empty."""
        return self.guess_box if self.present else None

    @property
    def mask(self) -> np.ndarray:
        """Boolean. It is empty where the class is not present."""
        return self.guess if self.present else np.zeros((self.height, self.width), bool)

    @property
    def guess(self) -> np.ndarray:
        """The best mask, whether or not the class is present."""
        if self.corrected:
            return decode_map(self._drawn().mask, self.height, self.width)
        return self._map("mask", "has regions and no mask: use .regions()")

    @property
    def instances(self) -> list[Instance]:
        """The mask's separate objects, the highest score first. They do not overlap.

        Without `--refine sam` they are the mask's connected pieces, less specks.
        """
        return self.instances_of()

    @property
    def instance_map(self) -> np.ndarray:
        """Unsigned integers: 0, then each of `instances` from 1."""
        return self.instance_map_of()

    @property
    def has_own_instances(self) -> bool:
        """Whether a refiner or a person drew the instances. If not, they are the mask's pieces."""
        return bool(self._drawn().instance_map) if self.corrected else "instances" in self.map_names

    def instances_of(self, guess: bool = False) -> list[Instance]:
        """As `instances`. With `guess`, an absent image has those of its guess."""
        numbered = self.instance_map_of(guess)
        if self.corrected:
            return instances_in(numbered, [1.0] * int(numbered.max()), None)
        with self._store.reading() as connection:
            scores = connection.scalar(_SCORES, {"outcome": self._outcome})
        return instances_in(numbered, scores, self.confidence)

    def instance_map_of(self, guess: bool = False) -> np.ndarray:
        """As `instance_map`. With `guess`, an absent image has that of its guess."""
        from cosegd.image.pieces import numbered_pieces

        if not (self.present or guess):
            return np.zeros((self.height, self.width), np.uint8)
        if self.corrected and (drawn := self._drawn().instance_map):
            return decode_map(drawn, self.height, self.width)
        if not self.corrected and "instances" in self.map_names:
            return self.map("instances")
        return numbered_pieces(self.guess, specks=self.corrected)

    @property
    def parts(self) -> np.ndarray:
        """Labels that are shared across the group."""
        return self._map("parts", "has no parts: name a run that had --parts, with --run")

    @property
    def map_names(self) -> list[str]:
        """The maps that are stored, such as "mask", or "k10", "layer1-k10" and "affinity"."""
        with self._store.reading() as connection:
            return sorted(connection.scalars(_NAMES, {"outcome": self._outcome}))

    def map(self, name: str) -> np.ndarray:
        """One of `map_names`."""
        return self._map(name, f"has no map {name!r}: see .map_names")

    @property
    def ks(self) -> list[int]:
        """Each K that the image was segmented with. 0 stands for `-k auto`."""
        names = self.map_names
        return sorted(int(name[1:]) for name in names if name[0] == "k" and name[1:].isdigit())

    def regions(self, k: int | str | None = None) -> np.ndarray:
        """A segmentation's labels, from 0. `k` may be "auto", or left out if there is only one."""
        stored = self.ks
        wanted = 0 if k == "auto" else stored[0] if k is None and len(stored) == 1 else k
        if wanted not in stored:
            choices = ", ".join(str(each or "'auto'") for each in stored)
            hint = f"choose k from {choices}" if stored else "they come from `cosegd segment`"
            raise UsageError(f"{self._name} has no regions for k={k}: {hint}")
        return self._map(f"k{wanted}", "has no such regions")

    @property
    def components(self) -> list[Component]:
        """The mask's 4-connected pieces, the largest first."""
        from scipy import ndimage

        numbered, _ = ndimage.label(self.mask)
        found = []
        for number, (y, x) in enumerate(ndimage.find_objects(numbered), 1):
            crop = numbered[y, x] == number
            found.append(Component((x.start, y.start, x.stop, y.stop), int(crop.sum()), crop))
        return sorted(found, key=lambda component: -component.area)

    def read_bytes(self) -> bytes:
        """The image's file, checked to be the one that the result was computed from."""
        from cosegd.sources.reading import read_bytes
        from cosegd.store.keys import content_hash

        try:
            data = read_bytes(self.source)
        except (OSError, ImageError, SourceError) as error:
            raise SourceError(f"{self._name} cannot be read: {printable(error)}") from error
        if content_hash(data) != self.hash:
            raise SourceError(f"{self._name} has changed since its result was made: run again")
        return data

    def picture(self, long_side: int = 0) -> "Picture":
        """The decoded image, reduced to `long_side` unless that is 0."""
        from cosegd.image.decoding import decode

        return decode(self.read_bytes(), long_side)

    @property
    def image(self) -> np.ndarray:
        """RGB, (height, width, 3) uint8."""
        return self.picture().rgb

    @property
    def overlay(self) -> np.ndarray:
        """RGB: the image with its mask, or its regions, drawn on it."""
        return self.draw()

    @property
    def cutout(self) -> np.ndarray:
        """RGBA: the object alone, with a soft edge. All else is transparent black."""
        return self.cut_out()

    def cut_out(self, guess: bool = False) -> np.ndarray:
        """As `cutout`. With `guess`, an absent image has that of its guess."""
        from cosegd.image.matting import cut_out

        return cut_out(self.image, self.guess if guess else self.mask)

    def draw(self, long_side: int = 0, *, guess: bool = False) -> np.ndarray:
        """The overlay, reduced to `long_side` unless that is 0."""
        from cosegd.image.drawing import overlay

        return overlay(self.picture(long_side).rgb, *self._overlaid(guess))

    def preview(self, long_side: int) -> tuple[np.ndarray, str | None]:
        """The reduced image. If its source is gone or has changed: plain grey, and why."""
        try:
            return self.picture(long_side).rgb, None
        except (SourceError, ImageError) as error:
            scale = min(1, long_side / max(self.height, self.width))
            rows, columns = (max(1, round(side * scale)) for side in (self.height, self.width))
            return np.full((rows, columns, 3), 200, np.uint8), str(error)

    def shown(self, guess: bool = False) -> np.ndarray:
        """The map that pictures show: the mask, or else the segmentation with the least K."""
        if self.settings.kind == "regions":
            return self.regions(self.ks[0])
        return self.guess if guess else self.mask

    @property
    def group_members(self) -> Sequence["Result"]:
        """The images that were solved together with this one, and itself."""
        view = View(self.settings.kind, None, (self._snapshot,))
        return self._select(self._store, view, {"label": [self.label], "group": self.group})

    @property
    def description(self) -> Mapping[str, np.ndarray]:
        """Every array that describing the image stored. It is an error once they are pruned."""
        from cosegd.store.descriptions import load_description

        return load_description(self._store, self.settings.describe_key, self.hash)

    @property
    def hierarchy(self) -> "Hierarchy":
        """The nested regions, at the recipe's working size."""
        from cosegd.methods.common.hierarchy import Hierarchy

        return Hierarchy.from_arrays(self._steps())

    @property
    def descriptors(self) -> np.ndarray:
        """A row for each region of the hierarchy: its mean token, or its colour histograms."""
        from cosegd.results import steps

        return steps.descriptors(self._steps())

    @property
    def affinity(self) -> "sparse.csr_array":
        """The image's block of W, over the regions of the hierarchy."""
        from cosegd.results import steps

        return steps.affinity(self._steps())

    @property
    def constraints(self) -> "sparse.csr_array":
        """The image's block of C: C x = 0 makes each region the mean of those that it holds."""
        from cosegd.results import steps

        return steps.constraints(self._steps())

    def _steps(self) -> Mapping[str, np.ndarray]:
        if self.settings.kind == "regions":
            raise UsageError(f"{self._name} was segmented alone: its arrays are in .description")
        return self.description

    def __repr__(self) -> str:
        confidence = "" if self.confidence is None else f", confidence {self.confidence:.2f}"
        absent = "" if self.present else ", absent"
        return f"<Result {self._name}, {self.width}x{self.height}{confidence}{absent}>"

    def _repr_png_(self) -> bytes:
        from cosegd.image.drawing import encode_png, overlay

        return encode_png(overlay(self.preview(480)[0], *self._overlaid(False)))

    @property
    def _name(self) -> str:
        return printable(f"{self.label}/{self.path}")

    def _overlaid(self, guess: bool) -> tuple[np.ndarray, np.ndarray | None]:
        masks = self.settings.kind == "masks"
        return self.shown(guess), self.instance_map_of(guess) if masks else None

    def _drawn(self) -> Row[bytes, bytes | None]:
        with self._store.reading() as connection:
            found = connection.execute(_DRAWN, {"correction": self._correction}).first()
        if found is None:
            raise CosegdError(f"{self._name} is no longer in the store")
        return found

    def _map(self, name: str, lacking: str) -> np.ndarray:
        with self._store.reading() as connection:
            data = connection.scalar(_DATA, {"outcome": self._outcome, "name": name})
            if data is None and not connection.scalar(_NAMES, {"outcome": self._outcome}):
                raise CosegdError(f"{self._name} is no longer in the store")
        if data is None:
            raise UsageError(f"{self._name} {lacking}")
        return decode_map(data, self.height, self.width)
