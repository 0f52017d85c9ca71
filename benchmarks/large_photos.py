"""What 24-megapixel photographs cost, against the same ones at their own small size.

python -m benchmarks.large_photos FOLDER [--images 15] [options of `cosegd run`]
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.job import job_cost

_GRAIN = 3  # a sensor's noise, without which an enlarged photograph decodes unfairly fast


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=15)
    arguments, options = parser.parse_known_args()
    grain = np.random.default_rng(0).integers(0, 2 * _GRAIN + 1, (4000, 6000, 3), np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in (("small", (500, 333)), ("large", (6000, 4000))):
            (folder := Path(scratch, name)).mkdir()
            for file in sorted(arguments.folder.iterdir())[: arguments.images]:
                pixels = cv2.add(
                    cv2.resize(cv2.imread(str(file)), size), grain[: size[1], : size[0]]
                )
                cv2.imwrite(
                    str(folder / f"{file.stem}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 92]
                )
            cost = job_cost(folder, Path(scratch, f"{name}.store"), ["--workers", "1", *options])
            print(json.dumps({"size": name, **cost}), flush=True)


if __name__ == "__main__":
    main()
