"""The rate of whole jobs on a GPU, from JPEG to stored mask: by default, and with SAM.

    python -m benchmarks.gpu IMAGES [--images 20000] [--device cuda] [options of `cosegd run`]

IMAGES is a folder of classes, such as ImageNet's train. Whole classes are taken until there are
enough images. If it has too few, mirrored and slightly cropped copies make up the number. Each
job starts from an empty store, and its time includes its start.
"""

import argparse
import json
import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.measure import COSEGD, measure
from cosegd.engine.capacity import cores
from cosegd.engine.placement import on_this_machine

JOBS = {"default": ((), 200), "--refine sam": (("--refine", "sam"), 100)}  # with their goals


def write_variants(file: Path, folder: Path, count: int) -> None:
    """A job computes equal files once, so each copy differs."""
    (folder / file.name).symlink_to(file.absolute())
    for number in range(1, count):
        image = Image.open(file).convert("RGB")
        image = ImageOps.mirror(image) if number % 2 else image
        top, left = divmod(number // 2, 8)
        cropped = image.crop((left, top, *image.size))
        cropped.save(folder / f"{file.name}.{number}.jpg", quality=90)


def write_input(source: Path, out: Path, wanted: int) -> None:
    files: list[Path] = []
    for folder in sorted(each for each in source.iterdir() if each.is_dir()):
        if len(files) < wanted:
            files += [each for each in folder.iterdir() if each.suffix.lower() in (".jpg", ".jpeg")]
            (out / folder.name).mkdir(parents=True)
    if not files:
        raise SystemExit(f"{source} has no folders of JPEGs")
    copies = math.ceil(wanted / len(files))
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda file: write_variants(file, out / file.parent.name, copies), files))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("source", type=Path, metavar="IMAGES")
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--device", choices=("cuda", "torch-cpu"), default="cuda")
    arguments, options = parser.parse_known_args()
    device = str(on_this_machine(arguments.device))
    with tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        write_input(arguments.source, images, arguments.images)
        for number, (name, (own, goal)) in enumerate(JOBS.items()):
            store = Path(scratch, f"store-{number}")
            call = "run", images, "--store", store, "--device", arguments.device, "--json"
            cost = measure([*COSEGD, *call, *own, *options])
            computed = json.loads(cost.stdout)["solved"]
            report = {
                "job": name,
                "device": device,
                "cores": cores(),
                "images": computed,
                "images_a_second": round(computed / cost.seconds, 1),
                "goal_on_an_h100_and_16_cores": goal,
                "cores_busy": round(cost.cpu["all"] / cost.seconds, 1),
                "largest_worker_mb": round(cost.peak_mb["worker"]),
            }
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
