"""The cost and accuracy of each recipe and preset, beside the backbone alone and two peers.

    python -m benchmarks.side_by_side SET [--limit N] [--rows default,float32]

SET holds {images,masks}/<class>/. Each row is a command of its own, and its CPU counts every
process from start to end. Stages are timed again in this process, warm, on a few images.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import cosegd
from benchmarks import peers
from benchmarks.labelled import true_mask
from benchmarks.measure import COSEGD, Cost, measure
from cosegd.evaluation.metrics import jaccard
from cosegd.image.decoding import decode
from cosegd.image.picture import Picture
from cosegd.methods.options import Options
from cosegd.methods.recipe import Guidance, Member, Recipe
from cosegd.methods.registry import build
from cosegd.methods.semantic.settings import Embedding
from cosegd.models.backbone.cache import prepare
from cosegd.models.backbone.tokens import Precision, tokens_of
from cosegd.models.weights import SMALL

JOBS = {
    "default": ("semantic", None),
    "fast": ("semantic", "fast"),
    "best": ("semantic", "best"),
    "classic": ("classic", None),
    "paper": ("paper", None),
}
# The backbone's precision, and what is done with each picture.
LOOPS: dict[str, tuple[Precision, Callable[[Picture, Path], object]]] = {
    "limit": ("int8", lambda picture, graph: tokens_of(graph, picture, Embedding.patches)),
    "float32": ("float32", lambda picture, graph: tokens_of(graph, picture, peers.PEER_PATCHES)),
    "tokencut": ("float32", peers.tokencut),
    "grabcut": ("int8", lambda picture, graph: peers.grabcut(picture)),
}
_STAGED_IMAGES = 6


def files_of(images: Path, limit: int | None) -> list[Path]:
    folders = sorted(images.iterdir())
    return [file for folder in folders for file in sorted(folder.iterdir())[:limit]]


def class_mean(scores: dict[Path, float]) -> float:
    labels = {file.parent for file in scores}
    means = [np.mean([s for file, s in scores.items() if file.parent == each]) for each in labels]
    return 100 * float(np.mean(means))


def job_row(name: str, images: Path, limit: int | None) -> tuple[Cost, dict[str, float]]:
    recipe, preset = JOBS[name]
    options = ["--recipe", recipe, "--workers", "1"]
    options += ["--preset", preset] if preset else []
    options += ["--limit", str(limit)] if limit else []
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        cost = measure([*COSEGD, "run", images, "--store", store, *options])
        scores = {}
        for result in cosegd.open(store).images():
            file = images / result.label / result.path
            scores[file] = jaccard(result.mask, true_mask(file))
    stages = stage_seconds(build(recipe, Options(preset=preset)), list(scores)[:_STAGED_IMAGES])
    figures = {stage: seconds / cost.yardstick for stage, seconds in stages.items()}
    return cost, {"jaccard": class_mean(scores), **figures}


def stage_seconds(recipe: Recipe, files: list[Path]) -> Counter:
    seconds: Counter = Counter()

    @contextmanager
    def stage(name: str, times: int = 1) -> Iterator[None]:
        started = time.process_time()
        yield
        seconds[name] += times * (time.process_time() - started) / len(files)

    recipe.describe(decode(files[0].read_bytes(), recipe.read_side))
    with stage("decode", times=2):  # the solve reads each image again
        pictures = {str(file): decode(file.read_bytes(), recipe.read_side) for file in files}
    with stage("describe"):
        descriptions = {key: recipe.describe(picture) for key, picture in pictures.items()}
    with stage("fit"):
        model = recipe.fit(descriptions, Guidance())
    with stage("solve"):
        members = [Member(k, d, lambda k=k: pictures[k]) for k, d in descriptions.items()]
        list(recipe.solve(members, model))
    return seconds


def loop(name: str, files: list[Path]) -> dict[str, float]:
    """Imports and scoring are left out of these rows' CPU, which favours them."""
    precision, method = LOOPS[name]
    graph, scores, seconds = prepare(SMALL, precision).graph, {}, 0.0
    method(decode(files[0].read_bytes(), 500), graph)
    for file in files:
        started = time.process_time()
        found = method(decode(file.read_bytes(), 500), graph)
        seconds += time.process_time() - started
        if isinstance(found, np.ndarray):
            scores[file] = jaccard(found, true_mask(file))
    return {"seconds": seconds, **({"jaccard": class_mean(scores)} if scores else {})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--limit", type=int, help="each class's first N images")
    parser.add_argument("--rows", default=",".join([*JOBS, *LOOPS]))
    parser.add_argument("--loop", choices=LOOPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(rows := arguments.rows.split(",")) - {*JOBS, *LOOPS}:
        parser.error(f"unknown row: {', '.join(unknown)}")
    threadpool_limits(1)
    cv2.setNumThreads(0)
    files = files_of(images := arguments.set / "images", arguments.limit)
    if arguments.loop:
        print(json.dumps(loop(arguments.loop, files)))
        return
    for name in rows:
        if name in JOBS:
            cost, figures = job_row(name, images, arguments.limit)
            seconds = cost.cpu["all"]
        else:
            cost = measure([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--loop", name])
            seconds = (figures := json.loads(cost.stdout)).pop("seconds")
        row = {
            "seconds_an_image": seconds / len(files),
            "yardsticks_an_image": seconds / len(files) / cost.yardstick,
            "peak_mb": round(max(cost.peak_mb.values())),
            **figures,
        }
        rounded = {key: round(value, 3) for key, value in row.items()}
        print(json.dumps({"row": name, "images": len(files), **rounded}), flush=True)


if __name__ == "__main__":
    main()
