import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.engine.driving import Driver, wait_for
from tests.scripted import write_classes

# The `name` column of the data behind one of the page's plots.
NAMES_IN_PLOT = """plot => Bokeh.documents[0].get_model_by_name(plot).renderers.flatMap(
    renderer => [...renderer.data_source.data.name ?? []]
)"""


@pytest.fixture
def page():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    with sync_playwright() as playwright:
        if not (chromium or os.path.exists(playwright.chromium.executable_path)):
            pytest.skip("Chromium is not installed")
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_a_browser_sees_the_stages_during_a_job(page, script, tmp_path):
    photos = write_classes(tmp_path / "photos", cat=range(12))
    script.plan("describe", 0, "wait")
    script.plan("solve", 0, "wait")
    report = tmp_path / "report.html"
    options = ("--store", tmp_path / "store", "--workers", 1, "--performance-report", report)
    driver = Driver(script, "run", photos, *options)
    try:
        link = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+/status", driver.stderr))[0]
        errors = []
        page.on("pageerror", errors.append)
        page.goto(link, timeout=120_000)
        page.wait_for_function("window.Bokeh?.documents.length > 0", timeout=120_000)
        script.clear("describe", 0)
        wait_for(lambda: "solve" in page.evaluate(NAMES_IN_PLOT, "task_progress"))
        wait_for(lambda: {"describe", "fit"} <= set(page.evaluate(NAMES_IN_PLOT, "task_stream")))
        assert page.locator("canvas").first.is_visible()
        assert not errors
        script.clear("solve", 0)
        assert driver.finish() == 0, driver.stderr
    finally:
        driver.process.kill()
    assert all(word in report.read_text() for word in ("Dask Performance Report", "describe"))
