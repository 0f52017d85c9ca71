"""Whether the real job's cost an image holds as the data grow.

    python -m benchmarks.growth FOLDER... [--sizes 1000,10000] [options of `cosegd run`]

Each data set is made of seeded crops and flips of the class folders in the FOLDERs.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.job import job_cost


def _write_variants(classes: list[Path], count: int, out: Path) -> None:
    rng = random.Random(0)
    originals = [sorted(folder.iterdir()) for folder in classes]
    for number in range(count):
        row, label = divmod(number, len(classes))
        image = Image.open(originals[label][row % len(originals[label])]).convert("RGB")
        cuts = [round(rng.uniform(0, 0.1) * side) for side in image.size * 2]
        image = ImageOps.crop(image, tuple(cuts))
        (out / str(label)).mkdir(parents=True, exist_ok=True)
        flipped = ImageOps.mirror(image) if rng.random() < 0.5 else image
        flipped.save(out / str(label) / f"{row}.jpg", quality=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--sizes", default="1000,10000")
    arguments, options = parser.parse_known_args()
    classes = sorted(path for folder in arguments.folders for path in folder.iterdir())
    for size in map(int, arguments.sizes.split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            images, store = Path(scratch, "images"), Path(scratch, "store")
            _write_variants(classes, size, images)
            print(json.dumps(job_cost(images, store, options)), flush=True)


if __name__ == "__main__":
    main()
