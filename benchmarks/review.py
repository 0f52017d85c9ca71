"""How quick the review page is, in a real Chromium: a class of 1,300, and a click's answer.

    python benchmarks/review.py SCRATCH_DIR

It runs a real job on a few of the demo's composed images, at 500x375 and at 4000x3000, for the
clicks. The class of 1,300 is synthetic: composed JPEGs with their true masks. Times are elapsed, so
use an idle machine. The server's CPU time is given beside them.
"""

import argparse
import io
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import cosegd
from cosegd.models import sam
from cosegd.sources.composed import compose
from cosegd.store import outcomes, records, schema
from cosegd.store.keys import content_hash
from cosegd.store.runs import Basis, Placed, begin_run
from cosegd.store.settings import Settings
from cosegd.store.writer import open_writer

CLASS_SIZE = 1300
SIZES = {"large": (4000, 3000), "small": (500, 375)}
_DRAWN = """() => [...document.querySelectorAll("#grid figure")]
        .filter(card => card.getBoundingClientRect().top < innerHeight - 60)
        .every(card => [...card.querySelectorAll("img")].every(image => image.naturalWidth))"""
# From the button's release until the frame after the new outline has loaded.
_CLICK_TIMER = """() => {
window.answered = new Promise(resolve => addEventListener("pointerup", () => {
    const start = performance.now();
    document.querySelector("#viewer .overlay").addEventListener("load",
        () => requestAnimationFrame(() => resolve(performance.now() - start)), { once: true });
    setTimeout(() => resolve(null), 5000);
}, { once: true, capture: true })) }"""
_SCROLL = """async () => {
    const [grid, frames] = [document.getElementById("grid"), []];
    for (let last; frames.length < 300; grid.scrollTop += 30) {
        const now = await new Promise(requestAnimationFrame);
        if (last) frames.push(now - last);
        last = now;
    }
    return frames;
}"""


def big_class(folder: Path) -> None:
    scenes, placed = list(compose(per_class=10)), {}
    (folder / "photos").mkdir(parents=True)
    with open_writer(folder / "store", create=True) as writer, writer.transaction():
        settings = Settings("key", "described", "masks", "semantic", {}, {})
        run = begin_run(writer, settings, call={}, environment={})
        run.enrol(class_id := writer.id_of(schema.classes, label="mixed"), CLASS_SIZE)
        for number in range(CLASS_SIZE):
            scene, buffer = scenes[number % len(scenes)], io.BytesIO()
            photo = Image.fromarray(scene.rgb).resize(SIZES["small"])
            photo.save(buffer, "JPEG", quality=92, comment=str(number))
            (file := folder / f"photos/{number:04}.jpg").write_bytes(buffer.getvalue())
            key, mask = content_hash(buffer.getvalue()), Image.fromarray(scene.mask)
            maps = {"mask": np.array(mask.resize(SIZES["small"]))}
            record = records.record(maps, number * 7919 % 1000 / 1000, True, 1)
            outcomes.add(writer, "solved", {key: 0}, {key: record})
            placed[file.name] = Placed(
                str(file), *outcomes.solved_among(writer, "solved", [key])[key]
            )
        run.publish(class_id, placed, {}, Basis(None))
        run.update(state="finished")


def real_job(folder: Path) -> None:
    for label, size in SIZES.items():
        (folder / "photos" / label).mkdir(parents=True)
        for scene in compose(["pagoda"], 3):
            Image.fromarray(scene.rgb).resize(size).save(folder / "photos" / label / scene.name)
    cosegd.run(folder / "photos", folder / "store", reference="none", workers=1, progress=False)


@contextmanager
def reviewing(store: Path, page: Page) -> Iterator[psutil.Process]:
    shutil.rmtree(copy := store.with_name("copy"), ignore_errors=True)
    command = [sys.executable, "-m", "cosegd", "review", shutil.copytree(store, copy)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[1], wait_until="commit")
            yield psutil.Process(server.pid)
        finally:
            server.terminate()


def cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def check_class(page: Page, server: psutil.Process) -> None:
    start, before, screens = time.monotonic(), cpu(server), 0
    page.wait_for_selector("#grid figure")
    while not page.inner_text("#tally").startswith(f"{CLASS_SIZE:,} of"):
        page.wait_for_function(_DRAWN)
        if not screens:
            print(f"the first screen: {time.monotonic() - start:.1f} s")
        with page.expect_response("**/decide"):
            page.keyboard.press("n")
        page.wait_for_timeout(30)
        screens += 1
    took, used = time.monotonic() - start, cpu(server) - before
    print(f"all {screens} screens drawn and accepted: {took:.1f} s (server CPU {used:.1f} s)")
    page.keyboard.press("2")
    frames = np.percentile(page.evaluate(_SCROLL), [50, 95])
    print(f"a frame while scrolling: median {frames[0]:.0f} ms, 95th percentile {frames[1]:.0f} ms")


def click(page: Page, server: psutil.Process, label: str) -> None:
    page.select_option("#class", label=label)
    page.wait_for_function("label => document.title.startsWith(label)", arg=label)
    page.keyboard.press("Enter")
    for key, tool in (("1", "regions"), ("2", "SAM"))[: 1 + sam.is_installed()]:
        page.keyboard.press(key)
        page.wait_for_selector('#viewer[data-ready="true"]')
        page.wait_for_timeout(4000)  # it gets the next image ready
        sheet, times, before = page.locator(".sheet").bounding_box(), [], cpu(server)
        for x, y in np.random.default_rng(0).uniform(0.1, 0.9, (15, 2)):
            page.mouse.move(sheet["x"] + x * sheet["width"], sheet["y"] + y * sheet["height"])
            page.wait_for_timeout(400)
            page.evaluate(_CLICK_TIMER)
            page.mouse.down()
            page.mouse.up()
            times.append(page.evaluate("answered"))
        used, times = (cpu(server) - before) / len(times), list(filter(None, times))
        print(
            f"a click, {tool}, {'x'.join(map(str, SIZES[label]))}: median "
            f"{statistics.median(times):.0f} ms, slowest {max(times):.0f} ms "
            f"(server CPU {1000 * used:.0f} ms, with the preview)"
        )
    page.keyboard.press("Escape")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scratch", type=Path)
    scratch = parser.parse_args().scratch.absolute()
    for make in (big_class, real_job):
        if not (scratch / make.__name__).exists():
            make(scratch / make.__name__)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900}, bypass_csp=True)
        page.set_default_timeout(120_000)
        with reviewing(scratch / "big_class/store", page) as server:
            check_class(page, server)
        with reviewing(scratch / "real_job/store", page) as server:
            for label in reversed(SIZES):
                click(page, server, label)


if __name__ == "__main__":
    main()
