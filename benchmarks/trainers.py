"""Have the real consumers read our data sets, and check that they see what the store holds.

    python benchmarks/trainers.py STORE SCRATCH_DIR \\
        [--ultralytics PYTHON] [--datumaro PYTHON] [--fiftyone PYTHON] [--classes A,B]

Each PYTHON is the interpreter of an environment that has that package, since each brings an OpenCV
of its own. FiftyOne also needs pycocotools, and where its wheel has no MongoDB, one of your own
in FIFTYONE_DATABASE_URI. Telemetry and update checks are off, and nothing is downloaded.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import cosegd

_ULTRALYTICS = """
import ultralytics
from ultralytics import YOLO, settings
from ultralytics.utils import USER_CONFIG_DIR

settings.update(sync=False)
for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # only plots use them, and it would fetch them
    (USER_CONFIG_DIR / font).touch()
model = YOLO("yolo11n-seg.yaml")
model.train(data=f"{folder}/data.yaml", epochs=1, imgsz=64, batch=8, workers=0, device="cpu",
    amp=False, plots=False, pretrained=False, project=f"{folder}.runs")
loaders = model.trainer.train_loader, model.trainer.test_loader
labels = [label for loader in loaders for label in loader.dataset.labels]
seen = {"version": ultralytics.__version__, "images": len(labels),
    "instances": sum(len(label["segments"]) for label in labels)}
"""
_DATUMARO = """
import datumaro

items = list(datumaro.Dataset.import_from(folder, "coco"))
shapes = [each for item in items for each in item.annotations if each.type.name != "bbox"]
seen = {"version": datumaro.__version__,
    "images": sum(item.media.data.shape[:2] == item.media.size for item in items),
    "instances": len({each.id for each in shapes}),
    "area": sum(int(each.get_area()) for each in shapes)}
"""
_FIFTYONE = """
import fiftyone, pathlib

seen = {"version": fiftyone.__version__, "images": 0, "instances": 0, "area": 0}
for split in pathlib.Path(folder, "images").iterdir():
    dataset = fiftyone.Dataset.from_dir(dataset_type=fiftyone.types.COCODetectionDataset,
        data_path=str(split), labels_path=f"{folder}/annotations/instances_{split.name}.json",
        label_types="segmentations", label_field="objects")
    for sample in dataset:
        found = sample.objects.detections if sample.objects else []
        seen["images"] += pathlib.Path(sample.filepath).is_file()
        seen["instances"] += len(found)
        seen["area"] += sum(int(each.mask.sum()) for each in found)
"""
_CONSUMERS = {
    "ultralytics": (_ULTRALYTICS, ["yolo"]),
    "datumaro": (_DATUMARO, ["coco", "coco-polygons"]),
    "fiftyone": (_FIFTYONE, ["coco", "coco-polygons"]),
}


def consume(python: str, program: str, folder: Path) -> dict[str, int]:
    (home := folder.parent / "settings").mkdir(exist_ok=True)
    environment = os.environ | {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(home),
        "FIFTYONE_DO_NOT_TRACK": "true",
        "FIFTYONE_DATABASE_DIR": str(home / "fiftyone"),
        "NO_ALBUMENTATIONS_UPDATE": "1",
    }
    code = f"import json, sys\nfolder = sys.argv[1]\n{program}\nprint('\\nSEEN', json.dumps(seen))"
    done = subprocess.run(
        [python, "-c", code, folder], env=environment, cwd=home, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return json.loads(done.stdout.rpartition("\nSEEN ")[2].splitlines()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--classes", type=lambda text: text.split(","))
    for name in _CONSUMERS:
        parser.add_argument(f"--{name}", metavar="PYTHON", type=os.path.abspath)
    arguments = parser.parse_args()

    images = cosegd.open(arguments.store).images(arguments.classes, present=True)
    masks = {(result.label, result.hash): result for result in images}
    areas = [each.area for result in masks.values() for each in result.instances]
    held = {"images": len({hash for _, hash in masks}), "instances": len(areas), "area": sum(areas)}
    print("the store:", held)
    failed = False
    for name, (program, forms) in _CONSUMERS.items():
        for form in forms if getattr(arguments, name) else ():
            folder, polygons = arguments.scratch.resolve() / form, form.endswith("polygons")
            images.export(folder, form.partition("-")[0], split=(0.8, 0.2), polygons=polygons)
            seen = consume(getattr(arguments, name), program, folder)
            counts = all(seen[key] == held[key] for key in ("images", "instances"))
            agrees = counts and abs(seen.get("area", held["area"]) / held["area"] - 1) < 0.01
            print(f"{name}, {form}:", seen, "agrees" if agrees else "DIFFERS")
            failed |= not agrees
    sys.exit(failed)


if __name__ == "__main__":
    main()
