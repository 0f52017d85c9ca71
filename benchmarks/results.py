"""What reading costs in a large store: look-ups, `table()`, `status` and the report.

    python benchmarks/results.py SCRATCH_DIR [--classes 1000] [--report]

The indexes are synthetic: classes of 1,300 rows that all name one real 500x375 JPEG and one mask.
They are kept in SCRATCH_DIR for the next call. Times are CPU time, but the browser's are elapsed.
"""

import argparse
import gc
import os
import random
import shutil
import sqlite3
import time
import timeit
import tracemalloc
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage import data

import cosegd
from cosegd.markers import INDEX_FILE
from cosegd.store.keys import content_hash
from cosegd.store.maps import encode_map
from cosegd.store.runs import begin_run
from cosegd.store.settings import Settings
from cosegd.store.writer import open_writer

CLASS_SIZE = 1300
SMALL_CLASSES = 8
_ROWS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :images)"
_FILL = [
    f"""{_ROWS} INSERT INTO classes (id, label)
        SELECT i / :size + 1, CAST(printf('n%08d', i / :size) AS BLOB)
        FROM n WHERE i % :size = 0""",
    """INSERT INTO snapshots (id, class_id, settings_id, run_id, limited, images, refused, absent)
        SELECT id, id, 1, 1, 0, :size, 0, :size / 41 FROM classes""",
    "INSERT INTO latest (settings_id, class_id, snapshot_id) SELECT 1, id, id FROM classes",
    """INSERT INTO run_classes (run_id, class_id, stage, images, described, solved, snapshot_id)
        SELECT 1, id, 'done', :size, :size, :size, id FROM classes""",
    f"""{_ROWS} INSERT INTO outcomes (id, solution, hash, group_number, width, height, orientation,
            confidence, present, area, x0, y0, x1, y1)
        SELECT i + 1, printf('%032d', i), :hash, i % :size / 15, 500, 375, 1,
            (i * 7919 % 1000 + i * 31 % 997) / 2000.0, i % 41 > 0, 75000, 100, 50, 400, 300
        FROM n""",
    "INSERT INTO maps (outcome_id, name, data) SELECT id, 'mask', :mask FROM outcomes",
    # As in a real store, the order of paths is not the order in which images were solved.
    """INSERT INTO members (snapshot_id, path, locator, outcome_id, group_number)
        SELECT (id - 1) / :size + 1, CAST(printf('image_%06d.JPEG', id * 577 % :size) AS BLOB),
            :locator, id, group_number FROM outcomes ORDER BY 1, 2""",
    "INSERT INTO shown (kind, class_id, snapshot_id) SELECT 'masks', id, id FROM classes",
]
_PLAIN = """
    SELECT CAST(label AS TEXT), CAST(path AS TEXT), confidence, present, area, x0, y0, x1, y1,
        width, height, orientation, members.group_number, hash, CAST(locator AS TEXT)
    FROM latest JOIN classes ON classes.id = latest.class_id JOIN members USING (snapshot_id)
    JOIN outcomes ON outcomes.id = outcome_id WHERE settings_id = 1"""


def synthetic_store(scratch: Path, classes: int) -> Path:
    store, photo = scratch / f"{classes}.cosegd", scratch / "photo.jpg"
    if store.exists():
        return store
    Image.fromarray(data.chelsea()).resize((500, 375)).save(photo, quality=95)
    draft = store.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    with open_writer(draft, create=True) as writer:
        settings = Settings("synthetic", "described", "masks", "synthetic", {}, {})
        begin_run(writer, settings, call={}, environment={}).update(state="finished")
    values = {
        "images": classes * CLASS_SIZE,
        "size": CLASS_SIZE,
        "hash": content_hash(photo.read_bytes()),
        "locator": bytes(photo),
        "mask": encode_map(np.pad(np.ones((250, 300), bool), ((50, 75), (100, 100)))),
    }
    with closing(sqlite3.connect(draft / INDEX_FILE)) as connection, connection:
        for statement in _FILL:
            connection.execute(statement, values)
    return draft.rename(store)


def cpu(work: Callable[[], object], repeat: int = 1) -> float:
    return min(timeit.repeat(work, gc.enable, time.process_time, repeat, 1))


def look_ups(store: Path) -> dict[str, float]:
    """Milliseconds."""
    results, label = cosegd.open(store), "n00000005"
    images, draw = results.images(min_confidence=0.3), random.Random(0)
    places = [draw.randrange(len(images)) for _ in range(200)]
    return {
        "open": 1e3 * cpu(lambda: cosegd.open(store), 20),
        "one image and its mask": 1e3
        * cpu(lambda: results.image(label, "image_000700.JPEG").mask, 50),
        "one class": 1e3 * cpu(lambda: list(results.images(label)), 10),
        "a random index, filtered": 1e3 * cpu(lambda: [images[n] for n in places], 2) / len(places),
        "status": 1e3 * cpu(results.status, 3),
    }


def tables(store: Path) -> None:
    with closing(sqlite3.connect(store / INDEX_FILE)) as connection:
        plain = cpu(lambda: connection.execute(_PLAIN).fetchall())
        frame = cpu(lambda: pd.read_sql(_PLAIN, connection))
    ours = cpu(cosegd.open(store).table)
    print(f"table(): {ours:.1f} s, {ours / plain:.1f} times plain SQL ({plain:.1f} s)", end="")
    print(f" and {ours / frame:.1f} times pandas.read_sql ({frame:.1f} s)")


def walking_memory(store: Path) -> float:
    tracemalloc.start()
    for _ in cosegd.open(store).images(min_confidence=0.9):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(store: Path, out: Path) -> None:
    before, started = sum(os.times()[:4]), time.monotonic()  # with its worker processes
    cosegd.open(store).report(out, progress=False)
    seconds, elapsed = sum(os.times()[:4]) - before, time.monotonic() - started
    size = sum(file.stat().st_size for file in out.iterdir())
    print(f"report: {seconds:.0f} s of CPU in {elapsed:.0f} s, {size / 1e6:.0f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name in ("class-1.html", "index.html"):
            page.goto((out / name).as_uri())
            loaded = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
            print(f"  {name} loads in {loaded / 1000:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--report", action="store_true", help="also write and open the report")
    arguments = parser.parse_args()
    scratch = arguments.scratch.resolve()
    scratch.mkdir(parents=True, exist_ok=True)
    sizes = SMALL_CLASSES, arguments.classes
    stores = {f"{n * CLASS_SIZE:,} images, ms": synthetic_store(scratch, n) for n in sizes}
    print(pd.DataFrame({name: look_ups(store) for name, store in stores.items()}).round(2))
    print("peak MB while iterating:", *(f"{walking_memory(s):.1f}" for s in stores.values()))
    large = synthetic_store(scratch, arguments.classes)
    tables(large)
    if arguments.report:
        report(large, scratch / "report")


if __name__ == "__main__":
    main()
