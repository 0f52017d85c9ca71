"""How much faster exports are on several cores than on one.

    python benchmarks/exports.py STORE SCRATCH_DIR [--formats png,yolo,cutout] [--workers 2]

Elapsed time needs an idle machine. The CPU times give the most that it could gain on any.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

import cosegd


def cost(store: str, out: Path, format: str, workers: int) -> tuple[float, float, int]:
    """Elapsed and CPU seconds, the workers' included, and the images."""
    shutil.rmtree(out, ignore_errors=True)
    started, before = time.monotonic(), sum(os.times()[:4])
    done = cosegd.open(store).export(out, format, workers=workers, progress=False)
    return time.monotonic() - started, sum(os.times()[:4]) - before, done.images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--formats", default="png,coco,yolo,semantic,overlay,cutout")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    out, workers = arguments.scratch / "export", arguments.workers
    for format in arguments.formats.split(","):
        cosegd.open(arguments.store)[:2].export(
            out, format, empty=True, progress=False
        )  # loads its libraries
        alone, alone_cpu, images = cost(arguments.store, out, format, 1)
        shared, shared_cpu, _ = cost(arguments.store, out, format, workers)
        print(
            f"{format}: {1e3 * alone_cpu / images:.1f} ms of CPU an image; {alone:.1f} s on one "
            f"core and {shared:.1f} s on {workers}, {alone / shared:.2f} times as fast (by CPU "
            f"time, at most {workers * alone_cpu / shared_cpu:.2f})"
        )


if __name__ == "__main__":
    main()
