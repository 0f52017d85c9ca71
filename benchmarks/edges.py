"""The error of a cut-out along its edge, on composed 4,000-pixel images with a known alpha.

python -m benchmarks.edges [--per-class 4] [--seed 0] [--refine sam]

The masks are the default recipe's, enlarged from its working size. Errors are means over the pixels
within 20 of the true outline, in percent of the full range. The colour error is that of the cut-out
laid on black and on white, so it counts a fringe of background.
"""

import argparse
import json
import time
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cosegd.image.decoding import from_array
from cosegd.image.matting import cut_out
from cosegd.image.sharpening import sharpened
from cosegd.methods import registry, running
from cosegd.methods.options import Options
from cosegd.sources import composed

SIZE = (4000, 3000)
_BAND = 20
_BACKGROUND_ZOOM = 3
_GRAIN = 3


def scenes(label: str, count: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each is an RGB image and its object's true RGBA. The demo's objects get a lens's edge."""
    for number in range(count):
        kind = composed.CLASSES.index(label)
        random = np.random.default_rng([seed, kind, number])
        small = np.array(composed._placed(composed._cut_out(label), random))
        thing = cv2.resize(small, SIZE, interpolation=cv2.INTER_CUBIC)
        inside = (thing[..., 3] > 200).astype(np.float32)
        alpha = cv2.GaussianBlur(inside, (0, 0), random.uniform(0.7, 2))[..., None]
        ground = composed._background(int(random.integers(len(composed._BACKGROUNDS))), random)
        tile = cv2.resize(np.array(ground), None, fx=_BACKGROUND_ZOOM, fy=_BACKGROUND_ZOOM)
        margins = (0, SIZE[1] - tile.shape[0]), (0, SIZE[0] - tile.shape[1]), (0, 0)
        rgb = alpha * thing[..., :3] + (1 - alpha) * np.pad(tile, margins, "symmetric")
        rgb += _GRAIN * random.standard_normal(rgb.shape, np.float32)
        thing[..., 3:] = np.rint(alpha * 255)
        yield rgb.clip(0, 255).astype(np.uint8), thing


def enlarged_masks(images: Sequence[np.ndarray], refine: str | None) -> list[np.ndarray]:
    """Given no originals, the solve sharpens nothing."""
    recipe = registry.build("semantic", Options(refine=refine))
    pictures = {str(k): from_array(rgb, recipe.read_side) for k, rgb in enumerate(images)}
    descriptions = {k: running.describe(recipe, k, p).description for k, p in pictures.items()}
    outcomes = dict(running.solve_class(recipe, descriptions, pictures))
    return [outcomes[key].maps["mask"] for key in pictures]


def errors(rgba: np.ndarray, true: np.ndarray) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _BAND + 1,) * 2)
    band = cv2.morphologyEx((true[..., 3] > 127).view(np.uint8), cv2.MORPH_GRADIENT, disc) > 0
    ours, theirs = rgba[band] / 255, true[band] / 255
    colour = [
        np.abs(ours[:, 3:] * (ours[:, :3] - ground) - theirs[:, 3:] * (theirs[:, :3] - ground))
        for ground in (0, 1)
    ]
    return 100 * np.array([np.abs(ours[:, 3] - theirs[:, 3]).mean(), np.mean(colour)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-class", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--refine")
    arguments = parser.parse_args()
    cv2.setNumThreads(0)
    before, after, seconds = [], [], []
    for label in composed.CLASSES:
        images, truths = zip(*scenes(label, arguments.per_class, arguments.seed), strict=True)
        masks = enlarged_masks(images, arguments.refine)
        for rgb, true, mask in zip(images, truths, masks, strict=True):
            start = time.process_time()
            sharp = sharpened(mask, rgb)
            middle = time.process_time()
            rgba = cut_out(rgb, sharp)
            seconds.append((middle - start, time.process_time() - middle))
            before.append(errors(np.dstack([rgb, mask * np.uint8(255)]), true))
            after.append(errors(rgba, true))
    figures = {
        "hard cut-out of the enlarged mask (alpha, colour)": np.mean(before, axis=0),
        "soft cut-out of the sharpened mask (alpha, colour)": np.mean(after, axis=0),
        "CPU seconds (sharpened, cut_out)": np.mean(seconds, axis=0),
    }
    print(json.dumps({name: row.round(2).tolist() for name, row in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
