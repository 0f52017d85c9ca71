"""The elapsed time of every way in, on a small and a large input, as a Markdown table.

    python -m benchmarks.interfaces PHOTOS [--sizes 20,200]

The JPEG files below PHOTOS are dealt into two classes. Run it on an idle machine.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import COSEGD, ENVIRONMENT

_FORMATS = ("png", "instances", "labels", "csv", "coco", "yolo", "semantic", "webdataset")
_PICTURES = ("overlay", "cutout")
_OPEN = (
    "import cosegd, glob; from PIL import Image; images = map(Image.open, glob.glob('photos/*/*'))"
)
_PROGRAMS = {
    "`cosegd.cosegment`": f"{_OPEN}; cosegd.cosegment(images)",
    "`model.predict` on each": f"{_OPEN}; [*map(cosegd.open('store').model('a').predict, images)]",
    "`cosegd.open`, and every mask": "import cosegd; [r.mask for r in cosegd.open('store')]",
}


def _write_sources(folder: Path, photos: Sequence[Path]) -> None:
    samples = [("ab"[n % 2], f"{n}.jpg", photo.read_bytes()) for n, photo in enumerate(photos)]
    with tarfile.open(folder / "shard-0.tar", "w") as shard:
        for label, name, data in samples:
            (folder / "photos" / label).mkdir(parents=True, exist_ok=True)
            (folder / "photos" / label / name).write_bytes(data)
            for member, content in ((name, data), (name.replace("jpg", "cls"), label.encode())):
                header = tarfile.TarInfo(member)
                header.size = len(content)
                shard.addfile(header, io.BytesIO(content))
    for kind in ("tar", "zip"):
        shutil.make_archive(str(folder / "photos"), kind, folder / "photos")
    rows = [{"image": {"bytes": data, "path": name}, "label": c} for c, name, data in samples]
    pq.write_table(pa.Table.from_pylist(rows), folder / "train.parquet")
    lines = (f"photos/{label}/{name},{label}\n" for label, name, _ in samples)
    (folder / "labels.csv").write_text("path,class\n" + "".join(lines))


def _commands() -> Iterator[tuple[str, list[str]]]:
    def cosegd(words: str) -> list[str]:
        return [*COSEGD, *words.split()]

    yield "`--help`", cosegd("--help")
    yield "`run`", cosegd("run photos --store store")
    yield "`run`, with nothing to do", cosegd("run photos --store store")
    yield "`status`", cosegd("status store")
    yield "`predict`", cosegd("predict photos --models store --store labelled")
    yield "`predict --unlabelled`", cosegd("predict photos --models store --store all --unlabelled")
    yield "`segment`", cosegd("segment photos -k 10 --out regions")
    for name, program in _PROGRAMS.items():
        yield name, [sys.executable, "-c", program]
    for name in (*_FORMATS, *_PICTURES):
        yield f"`export --format {name}`", cosegd(f"export store --format {name} --out {name}")
    yield "`evaluate`", cosegd("evaluate store --truth png")
    yield "`report`", cosegd("report store --out report")
    yield "`correct`, given a whole export", cosegd("correct store --masks png")
    yield "`review`, until it listens", cosegd("review store --no-sam")
    for source in ("photos.tar", "photos.zip", "shard-0.tar", "train.parquet", "labels.csv"):
        yield f"`run {source}`, whose images are known", cosegd(f"run {source} --store store")


def _seconds(command: list[str], folder: Path) -> float:
    started = time.monotonic()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, **pipes) as process:
        printed = ""
        for line in process.stdout:
            printed += line
            if "review" in command and "http://" in line:
                process.terminate()
                return time.monotonic() - started
    if process.returncode:
        sys.exit(f"{command} failed: {printed}")
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--sizes", default="20,200")
    arguments = parser.parse_args()
    photos, sizes = sorted(arguments.photos.rglob("*.jpg")), arguments.sizes.split(",")
    print("| seconds for |", *(f"{size} images |" for size in sizes))
    print("|---" * (len(sizes) + 1) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            Path(scratch, size).mkdir()
            _write_sources(Path(scratch, size), photos[: int(size)])
        for name, command in _commands():
            cells = (f"{_seconds(command, Path(scratch, size)):.1f} |" for size in sizes)
            print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
