import os
import re
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

from cosegd.engine.dashboard.timeline import Timeline
from tests.engine.driving import Driver, wait_for
from tests.scripted import Scripted, write_classes

MARKUP = "<img src=x onerror=alert(1)>&amp;"
# The `name` column of the data behind one of the page's plots.
NAMES_IN_PLOT = """plot => Bokeh.documents[0].get_model_by_name(plot).renderers.flatMap(
    renderer => [...renderer.data_source.data.name ?? []]
)"""


class HalfAbsent(Scripted):
    def solve(self, members, model):
        for member, outcome in zip(members, super().solve(members, model), strict=True):
            yield replace(outcome, present=bool(member.description["number"] % 2))


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    with sync_playwright() as playwright:
        if not (chromium or os.path.exists(playwright.chromium.executable_path)):
            pytest.skip("Chromium is not installed")
        expect.set_options(timeout=120_000)
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def address_in(stderr):
    return (found := re.search(r"Dashboard: (\S+)\n", stderr)) and found[1]


def shows(page, **texts):
    for name, text in texts.items():
        expect(page.locator(f"#{name.replace('_', '-')}")).to_have_text(text)


def shows_stages(page, **counts):
    expect(page.locator("#stages td:nth-child(1)")).to_have_text(list(counts))
    expect(page.locator("#stages td:nth-child(3)")).to_have_text(list(counts.values()))


def test_a_browser_sees_the_whole_job_while_it_runs(page, script, tmp_path):
    photos = write_classes(tmp_path / "photos", **{MARKUP: range(12), "dog": range(20, 28)})
    (photos / MARKUP / "broken.png").write_bytes(b"no image")
    script.plan("fit", 20, "wait")
    script.plan("fit", 21, "wait")  # a fit reads all but two of the dogs
    script.plan("fit", 22, "wait")
    report = tmp_path / "report.html"
    options = ("--store", tmp_path / "pets", "--workers", 3, "--performance-report", report)
    driver = Driver(script, "run", photos, *options)
    try:
        address, requests = wait_for(lambda: address_in(driver.stderr)), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        shows_stages(page, hash="20 / 20", describe="20 / 20", solve="12 / 20")
        shows(page, title="pets", state="running", where="on cpu, with 3 workers")
        shows(page, done="12", done_detail="of 21", refused="1", absent="0")
        shows(page, classes="1", classes_detail="of 2, 1 in progress")
        expect(page.locator("#active td")).to_have_text(["dog", "fit", "", "8 images"])
        expect(page.locator("#finished td")).to_have_text([MARKUP, "1 refused", "", "13 images"])
        expect(page.locator("#masks bdi")).to_have_text([MARKUP] * 6)
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [32] * 6
        expect(page.locator("#chart polyline")).to_have_count(2)
        assert all(url.startswith((address.rpartition("/")[0], "data:")) for url in requests)

        page.get_by_text("Status", exact=True).click()
        page.wait_for_function("window.Bokeh?.documents.length > 0")
        wait_for(lambda: "fit" in page.evaluate(NAMES_IN_PLOT, "task_progress"))
        page.get_by_text("Cosegd", exact=True).click()
        shows(page, title="pets")

        for number in (20, 21, 22):
            script.clear("fit", number)
        assert driver.finish() == 0, driver.stderr
        expect(page.locator("#lost")).to_be_visible()
    finally:
        driver.process.kill()
    assert all(word in report.read_text() for word in ("Dask Performance Report", "describe"))


def test_jobs_that_share_a_scheduler_keep_their_names_to_their_own_address(
    page, run_scripted, script, tmp_path, capsys
):
    cats = write_classes(tmp_path / "cats", cat=range(9))
    run_scripted(cats, tmp_path / "first", HalfAbsent(), progress=True)
    first = address_in(capsys.readouterr().err)
    dogs = write_classes(tmp_path / "dogs", dog=range(20, 24), secret=range(30, 33))
    script.plan("solve", 30, "raise")
    assert run_scripted(dogs, tmp_path / "other", Scripted(script))["faults"]

    page.goto(first)
    shows(page, title="first", state="finished", done="9", absent="5", classes="1")
    page.locator("#jobs a").last.click()
    shows(page, state="failed", done="4", classes_detail="of 2, 0 in progress, 1 failed")
    expect(page.locator("#locked")).to_be_visible()
    with page.expect_response(re.compile("json")) as answer:
        pass
    assert not re.search("other|dog|secret", answer.value.text())


@given(st.integers(1, 3000), st.integers(1, 500), st.floats(1, 60))
def test_a_steady_job_has_its_true_rate_and_a_bounded_history(reports, each, step):
    timeline = Timeline()
    for number in range(reports + 2):
        timeline.add(number * step, {"describe": number * each, "solve": 0})
    assert len(timeline.samples) <= 240
    assert (timeline.samples[0].seconds, timeline.samples[-1].seconds) == (0, number * step)
    assert timeline.seconds_left({"describe": 10 * each}) == (pytest.approx(10 * step), False)
    assert timeline.seconds_left({"describe": each, "solve": 1}) == (pytest.approx(step), True)


def test_the_time_left_follows_a_cluster_that_has_grown():
    timeline, done = Timeline(), 0
    for second in range(7200):
        timeline.add(second, {"solve": (done := done + (1 if second < 5000 else 10))})
    assert timeline.seconds_left({"solve": 1000}) == (pytest.approx(100), False)
