"""The segmenter's accuracy and cost. BSDS has images/<split> and groundTruth/<split> in it.

python -m benchmarks.segment job BSDS [--out DIR] [options of `cosegd segment`]
python -m benchmarks.segment solvers BSDS [--split val] [--images 20]
python -m benchmarks.segment large
python -m benchmarks.segment fit BSDS [--descriptors]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import cosegd
from benchmarks.measure import COSEGD, measure
from cosegd.evaluation.region_metrics import Partition, region_scores
from cosegd.evaluation.truth.segmentations import read_segmentations
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods.kim2010 import choice, segmenter

KS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 35, 40)
_EVERY_K = ["-k", ",".join(map(str, (*KS, "auto")))]


def _cost(source: Path, out: Path, options: Sequence[str]) -> dict[str, float]:
    cost = measure([*COSEGD, "segment", source, "--out", out, "--json", *_EVERY_K, *options])
    count = json.loads(cost.stdout)["described"]
    if not count:
        raise SystemExit(f"{out} already holds these results, so this measured nothing")
    return {
        "yardstick_seconds": round(cost.yardstick, 3),
        "yardsticks_an_image": round(cost.yardsticks(count), 2),
        **{f"{role}_peak_mb": round(peak) for role, peak in cost.peak_mb.items()},
    }


def job(bsds: Path, out: Path, options: Sequence[str]) -> dict[str, object]:
    """The whole command, from JPEG to 15 PNGs an image, and its scores."""
    cost = _cost(bsds / "images", out, options)
    return {**cost, **cosegd.evaluate(out / ".cosegd", bsds / "groundTruth")}


def large(scratch: Path, options: Sequence[str]) -> dict[str, float]:
    """The same for one photograph of 24 megapixels."""
    Image.fromarray(data.coffee()).resize((6000, 4000)).save(photo := scratch / "large.jpg")
    return _cost(photo, scratch / "out", options)


def _split(bsds: Path, name: str) -> Iterator[tuple[Picture, list[np.ndarray]]]:
    for file in sorted((bsds / "images" / name).glob("*.jpg")):
        picture = decode(file.read_bytes(), 0)
        truth = bsds / "groundTruth" / name / f"{file.stem}.mat"
        yield picture, read_segmentations(truth, picture.shape)


def solvers(bsds: Path, split: str, images: int) -> dict[str, object]:
    """Each solver from the over-segmentations to 14 maps, on the first images of a split."""
    recipes = {solver: segmenter.build(KS, solver=solver) for solver in segmenter.SOLVERS}
    rows: dict[str, list[list[float]]] = {solver: [] for solver in recipes}
    cosegd.segment(data.coffee(), 2)  # loads the compiled code before the clock starts
    for picture, truths in islice(_split(bsds, split), images):
        description, humans = recipes["exact"].describe(picture), list(map(Partition, truths))
        for solver, recipe in recipes.items():
            started = time.process_time()
            maps = list(map(recipe.segmentation(picture, description).labels, KS))
            seconds = time.process_time() - started
            scores = [region_scores(labels, humans) for labels in maps]
            rows[solver].append([*max(scores)[:2], np.mean(scores, axis=0)[0], seconds])
    names = ("best_k_pri", "best_k_voi", "pri_over_all_k", "seconds")
    return {
        solver: dict(zip(names, np.mean(found, axis=0).round(4).tolist(), strict=True))
        for solver, found in rows.items()
    }


def fit(bsds: Path, descriptors: bool) -> list[float]:
    """The coefficients of `-k auto`: does a person of the train split join this pair of pixels?"""
    recipe, random = segmenter.build(["auto"], descriptors=descriptors), np.random.default_rng(0)
    cues, joined = [], []
    for picture, truths in _split(bsds, "train"):
        _, evidence = recipe.segmentation(picture, recipe.describe(picture)).evidence()
        sample = choice.sample_points(picture.shape, recipe.solving.choosing.samples_a_side)
        verdicts = choice.together(np.array([truth[sample] for truth in truths]))
        people, pairs = (random.integers(count, size=2000) for count in verdicts.shape)
        cues.append(evidence.T[pairs])
        joined.append(verdicts[people, pairs])
    model = LogisticRegression(fit_intercept=False).fit(np.vstack(cues), np.hstack(joined))
    return model.coef_[0].round(2).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    modes = parser.add_subparsers(dest="mode", required=True)
    mode = {name: modes.add_parser(name) for name in ("job", "solvers", "large", "fit")}
    for name in ("job", "solvers", "fit"):
        mode[name].add_argument("bsds", type=Path)
    mode["job"].add_argument("--out", type=Path)
    mode["solvers"].add_argument("--split", default="val")
    mode["solvers"].add_argument("--images", type=int, default=20)
    mode["fit"].add_argument("--descriptors", action="store_true")
    given, options = parser.parse_known_args()
    if options and given.mode in ("solvers", "fit"):
        parser.error(f"unknown options: {' '.join(options)}")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        runs = {
            "job": lambda: job(given.bsds, given.out or Path(scratch), options),
            "solvers": lambda: solvers(given.bsds, given.split, given.images),
            "large": lambda: large(Path(scratch), options),
            "fit": lambda: fit(given.bsds, given.descriptors),
        }
        print(json.dumps(runs[given.mode]()))


if __name__ == "__main__":
    main()
