"""The engine and the store at ImageNet's size, with stand-ins for the mathematics.

    python -m benchmarks.scale SCRATCH [--classes 1000] [--images 1280]

The defaults need 8 GB and 1.3 million inodes under SCRATCH, whose images a second call reuses.
"""

import argparse
import json
import sys
import time
import timeit
from pathlib import Path

import cosegd
from benchmarks.measure import Cost, disk_use, measure
from benchmarks.stand_in import write_noise

_LIST_FILES = """
import os, sys
for folder in os.scandir(sys.argv[1]):
    for file in os.scandir(folder):
        file.stat()
"""


def _run(images: Path, store: Path, *options: str) -> Cost:
    command = [sys.executable, "-m", "benchmarks.stand_in", "run", images, "--store", store]
    return measure([*command, "--json", *options])


def _query_milliseconds(store: Path) -> dict[str, float]:
    label = "n00000000"
    queries = {
        "class": lambda: [result.path for result in cosegd.open(store).images(label=label)],
        "image": lambda: cosegd.open(store).image(label, f"{label}_7.bmp").mask,
    }
    return {
        name: round(1000 * min(timeit.repeat(query, "pass", time.process_time, 50, 1)), 2)
        for name, query in queries.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--images", type=int, default=1280)
    parser.add_argument("--workers", default="2")
    arguments = parser.parse_args()
    images, store, small = (arguments.scratch / name for name in ("images", "store", "small"))
    count = arguments.classes * arguments.images
    if not images.exists():
        write_noise(images, arguments.classes, arguments.images)

    first = _run(images, store, "--workers", arguments.workers)
    assert json.loads(first.stdout)["described"] == count
    size, files = disk_use(store)
    report = {
        "images": count,
        "seconds": round(first.seconds),
        "yardstick_seconds": round(first.yardstick, 3),
        "yardsticks_an_image": {
            role: round(first.yardsticks(count, role), 5) for role in first.cpu
        },
        "peak_mb": {role: round(peak) for role, peak in first.peak_mb.items()},
        "store": {"bytes_an_image": size // count, "files": files},
    }
    print(json.dumps(report), flush=True)

    list_files = [sys.executable, "-c", _LIST_FILES, images]
    measure(list_files)  # so that both find the file system's cache warm
    listing, rerun = measure(list_files), _run(images, store)
    assert json.loads(rerun.stdout)["reused"] == count
    print(
        json.dumps({"listing_cpu": listing.cpu["all"], "rerun_cpu": rerun.cpu["all"]}), flush=True
    )

    few = ",".join(
        f"n{n:08}" for n in range(min(arguments.classes, -(-10_000 // arguments.images)))
    )
    _run(images, small, "--classes", few)
    print(json.dumps({f"query_ms_{s.name}": _query_milliseconds(s) for s in (store, small)}))


if __name__ == "__main__":
    main()
