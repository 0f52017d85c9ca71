"""The CPU of a whole job against the same functions called in a loop, with no cluster or store.

    python -m benchmarks.engine_overhead IMAGES

IMAGES is a folder of class folders. Both sides include starting Python and loading the model.
The job runs with one worker and then with two.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import COSEGD, measure


def _loop(images: Path) -> None:
    import cv2
    import numpy as np

    from cosegd import recipes
    from cosegd.coseg.grouping import balanced_groups
    from cosegd.datasets.decoding import decode
    from cosegd.datasets.picture import Picture
    from cosegd.recipes.base import Member

    cv2.setNumThreads(0)
    recipe = recipes.build("semantic", recipes.Options())
    for folder in sorted(images.iterdir()):
        files = sorted(folder.iterdir())
        read: Callable[[Path], Picture] = lambda f: decode(f.read_bytes(), recipe.read_side)  # noqa: E731
        members = [
            Member(f"{row:08}", recipe.describe(read(file)), partial(read, file))
            for row, file in enumerate(files)
        ]
        model = recipe.fit({m.key: m.description for m in members[: recipe.fit_sample]})
        vectors = np.stack([recipe.summarise(m.description, model) for m in members])
        for group in balanced_groups(vectors.astype(np.float32), recipe.group_size):
            list(recipe.solve([members[row] for row in sorted(group)], model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--loop", action="store_true", help="only run the loop")
    arguments = parser.parse_args()
    if arguments.loop:
        return _loop(arguments.images)
    loop = measure([sys.executable, "-m", "benchmarks.engine_overhead", arguments.images, "--loop"])
    print(json.dumps({"loop_cpu": round(loop.cpu["all"], 1)}), flush=True)
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as store:
            run = [*COSEGD, "run", arguments.images, "--store", store, "--workers", workers]
            job = measure([*run, "--json"])
        report = {
            "workers": workers,
            "seconds": round(job.seconds, 1),
            "cpu": round(job.cpu["all"], 1),
            "cpu_over_loop": round(job.cpu["all"] / loop.cpu["all"], 3),
            "yardstick_seconds": round(job.yardstick, 3),
            "yardsticks_an_image": round(job.yardsticks(json.loads(job.stdout)["images"]), 3),
            "peak_mb": {role: round(peak) for role, peak in job.peak_mb.items()},
        }
        print(json.dumps(report), flush=True)
    return None


if __name__ == "__main__":
    main()
