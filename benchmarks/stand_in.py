"""Stand-ins for the mathematics and the photographs, to measure the engine and the store alone.

`python -m benchmarks.stand_in ARGS...` is the `cosegd` command with this recipe.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cosegd.image.picture import Picture
from cosegd.methods.recipe import Recipe
from cosegd.methods.stages import Arrays, Guidance, Member, Outcome

_SIDE = 8
# As long as the class token, which the semantic recipe groups by.
SUMMARY_LENGTH = 384


class StandIn(Recipe):
    name = "stand-in"
    group_size, fit_sample, read_side = 15, 100, _SIDE
    reference_size = 96

    def describe_settings(self) -> dict[str, Any]:
        return {"stand-in": 1}

    def solve_settings(self) -> dict[str, Any]:
        return {}

    def describe(self, picture: Picture) -> Arrays:
        return {"summary": np.resize(picture.rgb, SUMMARY_LENGTH)}

    def as_reference(self, description: Arrays) -> Arrays:
        return description

    def fit(self, sample: Mapping[str, Arrays], guidance: Guidance) -> Arrays:
        return {"mean": np.mean([found["summary"] for found in sample.values()], axis=0)}

    def solve(self, members: Sequence[Member], model: Arrays) -> Iterator[Outcome]:
        for member in members:
            yield Outcome({"mask": member.picture().rgb[..., 0] > model["mean"][0]}, 0.5)


def write_noise(root: Path, classes: int, images: int) -> None:
    """That many classes of that many distinct tiny images, named as in ImageNet."""
    blank = io.BytesIO()
    Image.new("RGB", (_SIDE, _SIDE)).save(blank, "BMP")
    pixels = 3 * _SIDE * _SIDE
    header, rng = blank.getvalue()[:-pixels], np.random.default_rng(0)
    for label in (f"n{number:08}" for number in range(classes)):
        (root / label).mkdir(parents=True)
        for number in range(images):
            content = header + rng.bytes(pixels) + bytes(int(rng.integers(3000)))  # sizes differ
            (root / label / f"{label}_{number}.bmp").write_bytes(content)


if __name__ == "__main__":
    from benchmarks import stand_in
    from cosegd import cli
    from cosegd.methods import registry

    registry.build = lambda name, options: stand_in.StandIn()
    cli.main()
