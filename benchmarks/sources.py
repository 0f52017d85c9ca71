"""What it costs to read a data set from each kind of source. Linux only.

    python -m benchmarks.sources job IMAGES [--rounds N] [options of `cosegd run`]
    python -m benchmarks.sources reading IMAGES
    python -m benchmarks.sources listing [--files N]
    python -m benchmarks.sources shards [--files N]

IMAGES holds class folders. `job` and `reading` compare it with a tar of tars made from it, and
`listing` makes empty files, 1,280 a class. `shards` lists 1,000 classes from links to one
WebDataset shard, and to one Parquet file, of 1,280 small samples.
"""

import argparse
import gc
import io
import json
import os
import resource
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil

from benchmarks.measure import COSEGD, measure
from cosegd.sources.listing import Entry
from cosegd.sources.opening import open_source
from cosegd.sources.reading import read_bytes

_READS_AN_IMAGE = 3  # a job hashes it, describes it and refines its mask
_CLASS_SIZE = 1280


def tar_of_tars(images: Path, scratch: Path) -> Path:
    with tarfile.open(scratch / "all.tar", "w", format=tarfile.GNU_FORMAT) as outer:
        for folder in sorted(filter(Path.is_dir, images.iterdir())):
            with tarfile.open(scratch / "one.tar", "w", format=tarfile.GNU_FORMAT) as inner:
                for file in sorted(folder.iterdir()):
                    inner.add(file, file.name)
            outer.add(scratch / "one.tar", f"{folder.name}.tar")
    return scratch / "all.tar"


def each_class(location: Path, cache: Path | None, use: Callable[[list[Entry]], object]) -> None:
    source = open_source(str(location), cache=cache)
    for label in source.labels():
        use(source.listing(label).entries)


def cpu(work: Callable[[], object]) -> float:
    gc.collect()  # an index that is still in memory would be used again
    started = time.process_time()
    work()
    return time.process_time() - started


def job(images: Path, scratch: Path, rounds: int, options: Sequence[str]) -> dict[str, float]:
    """The two take turns, and each one's least time counts."""
    sources, seconds = {"folder": images, "tar": tar_of_tars(images, scratch)}, {}
    for turn in range(rounds):
        for name, source in sources.items():
            store = scratch / f"{name}-{turn}"
            cost = measure([*COSEGD, "run", source, "--store", store, "--workers", 1, *options])
            seconds[name] = min(cost.cpu["all"], seconds.get(name, float("inf")))
    return {**seconds, "tar_to_folder": seconds["tar"] / seconds["folder"]}


def reading(images: Path, scratch: Path) -> dict[str, float]:
    """All that differs between the two jobs, without the noise of the rest."""
    archive, entries = tar_of_tars(images, scratch), list[Entry]()
    each_class(images, None, entries.extend)
    before = psutil.Process().io_counters().read_chars
    each_class(archive, None, len)
    indexed = psutil.Process().io_counters().read_chars - before

    def read_all(listed: list[Entry]) -> None:
        for entry in listed * _READS_AN_IMAGE:
            read_bytes(entry.locator)

    found = {"images": len(entries), "bytes_read_to_index_an_image": indexed / len(entries)}
    found["percent_of_tar_read_to_index"] = 100 * indexed / archive.stat().st_size
    for name, source in (("folder", images), ("tar", archive)):
        least = min(cpu(partial(each_class, source, None, read_all)) for _ in range(5))
        found[f"{name}_microseconds_an_image"] = 1e6 * least / len(entries)
    return found


def _scandir_and_stat(root: Path) -> None:
    for folder in filter(os.DirEntry.is_dir, os.scandir(root)):
        for file in os.scandir(folder):
            file.stat()


def _alone(work: Callable[[], object]) -> tuple[float, float]:
    return cpu(work), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _make_sources(scratch: Path, classes: int) -> None:
    (scratch / "train").mkdir()
    with (
        zipfile.ZipFile(scratch / "all.zip", "w") as zipped,
        open(scratch / "all.csv", "w") as rows,
        open(scratch / "train/ids.csv", "w") as ids,
    ):
        print("id,label", file=ids)
        for wnid in (f"n{number:08}" for number in range(classes)):
            (scratch / "train" / wnid).mkdir(parents=True)
            for path in (f"train/{wnid}/{wnid}_{number}.JPEG" for number in range(_CLASS_SIZE)):
                (scratch / path).touch()
                zipped.writestr(f"ILSVRC/Data/CLS-LOC/{path}", b"")
                print(path, wnid, sep=",", file=rows)
                print(Path(path).stem, wnid, sep=",", file=ids)
    tar_of_tars(scratch / "train", scratch)


def _make_shards(scratch: Path, count: int) -> None:
    import pyarrow.parquet

    rows = [
        {"image": {"bytes": os.urandom(200), "path": f"n{n:08}_{n:05}.JPEG"}, "label": n % 1000}
        for n in range(_CLASS_SIZE)
    ]
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, scratch / "one.parquet", row_group_size=100)
    with tarfile.open(scratch / "one.tar", "w") as archive:
        for n in range(_CLASS_SIZE):
            for kind, data in {"jpg": b"", "cls": str(n % 1000).encode()}.items():
                member = tarfile.TarInfo(f"n{n:08}_{n:05}.{kind}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    for kind in ("tar", "parquet"):
        (scratch / kind).mkdir()
        for number in range(count):
            os.link(scratch / f"one.{kind}", scratch / kind / f"train-{number:05}.{kind}")


def shards(scratch: Path, files: int) -> dict[str, float]:
    count = max(1, files // _CLASS_SIZE)
    steps: dict[str, Callable[[], object]] = {
        f"{kind}{again}": partial(each_class, scratch / kind, scratch / "cache", len)
        for kind in ("tar", "parquet")
        for again in ("", "_again")
    }
    return _measured(partial(_make_shards, scratch, count), steps, count * _CLASS_SIZE)


def listing(scratch: Path, files: int) -> dict[str, float]:
    classes = max(1, files // _CLASS_SIZE)
    steps: dict[str, Callable[[], object]] = {
        "scandir_and_stat": partial(_scandir_and_stat, scratch / "train")
    }
    for name, source in {
        "folders": "train",
        "manifest": "all.csv",
        "ids": "train/ids.csv",
        "tar_of_tars": "all.tar",
        "tar_of_tars_again": "all.tar",
        "zip": "all.zip",
        "zip_again": "all.zip",
    }.items():
        steps[name] = partial(each_class, scratch / source, scratch / "cache", len)
    return _measured(partial(_make_sources, scratch, classes), steps, classes * _CLASS_SIZE)


def _measured(
    prepare: Callable[[], None], steps: dict[str, Callable[[], object]], files: int
) -> dict[str, float]:
    """Each step has a process of its own, for its peak memory."""
    found = {"files": float(files)}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(prepare).result()
        for name, work in steps.items():
            seconds, found[f"{name}_peak_mb"] = pool.submit(_alone, work).result()
            found[f"{name}_microseconds_a_file"] = 1e6 * seconds / found["files"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("what", choices=["job", "reading", "listing", "shards"])
    parser.add_argument("images", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--files", type=int, default=128_000)
    arguments, options = parser.parse_known_args()
    if arguments.what in ("job", "reading") and not arguments.images:
        parser.error("name a folder of class folders")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "job":
            found = job(arguments.images, Path(scratch), arguments.rounds, options)
        elif arguments.what == "reading":
            found = reading(arguments.images, Path(scratch))
        else:
            found = (listing if arguments.what == "listing" else shards)(
                Path(scratch), arguments.files
            )
    print(json.dumps({name: round(value, 3) for name, value in found.items()}, indent=1))


if __name__ == "__main__":
    main()
