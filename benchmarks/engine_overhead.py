"""The CPU of a whole job against the same functions called in a loop, with no cluster or store.

    python -m benchmarks.engine_overhead IMAGES

IMAGES is a folder of class folders. Both sides include starting Python and loading the model.
Busy cores slow each other, so a job of two workers is set against the loop in two processes.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import COSEGD, measure


def _cosegment(folders: list[Path]) -> None:
    import cv2
    import numpy as np

    from cosegd.image.decoding import decode
    from cosegd.image.picture import Picture
    from cosegd.methods import registry
    from cosegd.methods.common.grouping import balanced_groups
    from cosegd.methods.options import Options
    from cosegd.methods.stages import Guidance, Member

    cv2.setNumThreads(0)
    recipe = registry.build("semantic", Options())

    def read(file: Path) -> Picture:
        return decode(file.read_bytes(), recipe.read_side)

    for folder in folders:
        members = [
            Member(f"{row:08}", recipe.describe(read(file)), partial(read, file))
            for row, file in enumerate(sorted(folder.iterdir()))
        ]
        model = recipe.fit({m.key: m.description for m in members[: recipe.fit_sample]}, Guidance())
        vectors = np.stack([recipe.summarise(m.description, model) for m in members])
        for group in balanced_groups(vectors.astype(np.float32), recipe.group_size):
            list(recipe.solve([members[row] for row in sorted(group)], model))


def _loop(images: Path, processes: int) -> None:
    folders = sorted(images.iterdir(), key=lambda folder: len(list(folder.iterdir())))
    with ProcessPoolExecutor(processes) as pool:
        list(pool.map(_cosegment, [folders[n::processes] for n in range(processes)]))


def _pair(images: Path, workers: int) -> dict[str, float]:
    loop = measure([sys.executable, "-m", "benchmarks.engine_overhead", images, "--loop", workers])
    with tempfile.TemporaryDirectory() as store:
        job = measure([*COSEGD, "run", images, "--store", store, "--workers", workers, "--json"])
    return {
        "loop_cpu": loop.cpu["all"],
        "job_cpu": job.cpu["all"],
        "job_over_loop": job.cpu["all"] / loop.cpu["all"],
        "job_seconds": job.seconds,
        "yardsticks_an_image": job.yardsticks(json.loads(job.stdout)["images"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--loop", type=int, metavar="PROCESSES", help="only run the loop")
    arguments = parser.parse_args()
    if arguments.loop:
        _loop(arguments.images, arguments.loop)
        return
    for workers in (1, 2):
        pairs = [_pair(arguments.images, workers) for _ in range(arguments.repeats)]
        medians = {name: round(median(pair[name] for pair in pairs), 3) for name in pairs[0]}
        ratios = [round(pair["job_over_loop"], 3) for pair in pairs]
        print(json.dumps({"workers": workers, **medians, "each": ratios}), flush=True)


if __name__ == "__main__":
    main()
