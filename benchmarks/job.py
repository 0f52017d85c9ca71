"""Run a whole job on a folder of classes, and print what it cost.

    python -m benchmarks.job IMAGES [--out DIR] [options of `cosegd run`]

With --out, the store and the exported masks are kept there, for scoring.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import COSEGD, disk_use, measure


def job_cost(images: Path, store: Path, options: Sequence[str] = ()) -> dict[str, float]:
    cost = measure([*COSEGD, "run", images, "--store", store, "--json", *options])
    count = json.loads(cost.stdout)["images"]
    size, files = disk_use(store)
    return {
        "images": count,
        "images_a_second": round(count / cost.seconds, 2),
        "yardstick_seconds": round(cost.yardstick, 3),
        "yardsticks_an_image": round(cost.yardsticks(count), 3),
        **{f"of_which_{role}": round(cost.yardsticks(count, role), 3) for role in cost.peak_mb},
        **{f"{role}_peak_mb": round(peak) for role, peak in cost.peak_mb.items()},
        "store_kb_an_image": round(size / count / 1000, 1),
        "store_files": files,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("images", type=Path)
    parser.add_argument("--out", type=Path)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = (arguments.out or Path(scratch)) / "store"
        if store.exists():
            parser.error(f"{store} exists, and a rerun would measure nothing")
        print(json.dumps(job_cost(arguments.images, store, options)), flush=True)
        if arguments.out:
            export = ["export", store, "--format", "png", "--out", arguments.out / "masks"]
            subprocess.run([*COSEGD, *export], check=True)


if __name__ == "__main__":
    main()
