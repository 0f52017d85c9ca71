"""The refine stage: ask SAM about a crop around each mask, and keep the answers that agree."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from PIL import Image

from cosegd.image.band import Window
from cosegd.image.picture import Picture
from cosegd.image.pieces import without_specks
from cosegd.methods.options import Options
from cosegd.methods.refiner.choice import Candidates, cover
from cosegd.methods.refiner.instances import Separating
from cosegd.methods.refiner.outcomes import Asked, Combining, Crop, refined, unrefined
from cosegd.methods.refiner.prompts import (
    Prompting,
    first_prompts,
    second_prompt,
    window_around,
)
from cosegd.methods.semantic.scene import Scene
from cosegd.methods.stages import Arrays, MaskStage, Member, Outcome
from cosegd.models.sam import CELL, SHA256, Encoded, Prompt, Sam, prepare

_WORKER_BYTES = 1.2e9  # for the libraries, the weights and a 24-megapixel photograph
_BYTES_A_PIXEL = 1000  # of the square that SAM sees


@dataclass(frozen=True)
class Refining:
    prompting: Prompting = field(default_factory=Prompting)
    combining: Combining = field(default_factory=Combining)
    separating: Separating = field(default_factory=Separating)
    least_gain: float = 0.01  # in overlap with the recipe's mask, for an answer to be taken


# Of the square that SAM sees. A larger one than the default's gains nothing.
_SIDE, _FAST_SIDE = 672, 448


@dataclass(frozen=True)
class Refiner:
    model: Sam
    refining: Refining

    def settings(self) -> dict[str, Any]:
        return {"version": 2, "weights": SHA256, "side": self.model.side, **asdict(self.refining)}

    def stage(self) -> MaskStage:
        return MaskStage(
            name="refine",
            settings=self.settings(),
            batch_size=8,
            files=(self.model.file,),
            worker_bytes=_WORKER_BYTES + _BYTES_A_PIXEL * self.model.side**2,
            warm_up=self.warm_up,
            work=self.refine,
            read_side=2 * self.model.side,  # a crop is often half of the image
        )

    def warm_up(self) -> None:
        self.model.encode(np.zeros((1, 1, 3), np.uint8)).answer([Prompt(inside=[(0, 0)])])

    def refine(
        self, members: Sequence[Member], outcomes: Sequence[Outcome], class_model: Arrays
    ) -> Iterator[Outcome]:
        """Yield an outcome a member. An absent image is neither read nor shown to SAM."""
        settings = self.refining
        crops = {k: crop for k, outcome in enumerate(outcomes) if (crop := self._crop(outcome))}
        squares = (self._square(members[k].picture(), crop.window) for k, crop in crops.items())
        encoded = list(self.model.encode_all(squares))
        prompts = [first_prompts(crop.ours > 0.5, settings.prompting) for crop in crops.values()]
        first = list(self._ask(encoded, prompts, 3))
        again = list(map(self._second_prompts, first, crops.values()))
        asked = dict(
            zip(crops, map(Asked, prompts, first, self._ask(encoded, again, 1)), strict=True)
        )
        for k, (member, outcome) in enumerate(zip(members, outcomes, strict=True)):
            if k in crops:
                scene, rules = Scene(member.description), (settings.combining, settings.separating)
                yield refined(outcome, crops[k], asked[k], scene, *rules)
            else:
                yield unrefined(outcome)

    def _second_prompts(self, first: Candidates, crop: Crop) -> list[Prompt]:
        chosen = cover(first.logits > 0, first.quality, crop.ours, self.refining.least_gain)
        return [second_prompt(first.logits[k], self.refining.prompting) for k in chosen]

    def _crop(self, outcome: Outcome) -> Crop | None:
        if not outcome.present or not (mask := outcome.maps["mask"]).any():
            return None
        window = window_around(without_specks(mask), self.refining.prompting)
        cells = (self.model.side // CELL,) * 2
        levels = cv2.resize(mask[window] * np.uint8(255), cells, interpolation=cv2.INTER_AREA)
        return Crop(window, levels / np.float32(255)) if levels.max() > 127 else None

    def _square(self, picture: Picture, window: Window) -> np.ndarray:
        (down, across), (rows, columns) = window, picture.shape
        shares = across.start / columns, down.start / rows, across.stop / columns, down.stop / rows
        image = Image.fromarray(picture.rgb)
        box = tuple(np.multiply(shares, 2 * image.size))
        return np.array(image.resize((self.model.side,) * 2, Image.Resampling.BILINEAR, box))

    def _ask(
        self, encoded: Sequence[Encoded], prompts: Sequence[Sequence[Prompt]], masks: Literal[1, 3]
    ) -> Iterator[Candidates]:
        """One call for all images, which a GPU answers together."""
        return map(Candidates.of, self.model.answer_all(zip(encoded, prompts, strict=True), masks))


def build(options: Options) -> Refiner:
    side = _FAST_SIDE if options.preset == "fast" else _SIDE
    return Refiner(prepare(options.weights, side), Refining())
