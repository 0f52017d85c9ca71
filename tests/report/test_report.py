"""The report, opened from disk in a real Chromium."""

import io
import shutil

import pytest
from PIL import Image

import cosegd
from cosegd.report import pages
from tests.chromium import browser as browser
from tests.results.stores import Photo, add_run, block


@pytest.fixture
def page(browser):
    """Any error, dialog, blocked resource or request beyond the page itself fails the test."""
    page, trouble = browser.new_page(offline=True), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))
    yield page
    page.close()
    assert not trouble


def names(page, section="#present"):
    return page.locator(f"{section} .name").all_inner_texts()


def test_a_reader_can_browse(store, tmp_path, page, command):
    assert command("report", store, "--out", tmp_path / "report").returncode == 0
    page.goto((tmp_path / "report/index.html").as_uri())
    assert page.locator("#classes tbody tr").first.inner_text().split() == [
        "cat",
        "3",
        "1",
        "1",
        "0.40",
    ]
    text = page.inner_text("body")
    assert "group_size" in text and "sample" not in text
    page.get_by_role("button", name="Images").click()
    assert page.locator("#classes tbody td:first-child a").all_inner_texts() == ["dog", "cat"]
    page.fill("#find", "CA")
    assert page.locator("#classes tbody tr:visible").count() == 1

    page.get_by_role("link", name="cat").click()
    page.wait_for_load_state()
    assert (names(page), names(page, "#absent")) == (["a.jpg", "b.jpg"], ["deep/c.jpg"])
    assert "cat/cut.jpg\tthe file is empty" in page.inner_text("#refused")
    page.select_option("#order", "worst")
    assert names(page) == ["b.jpg", "a.jpg"]
    page.select_option("#order", "group")
    assert page.locator("#present h3").all_inner_texts() == ["Group 0", "Group 1"]

    def colours():
        shot = Image.open(io.BytesIO(page.locator(".picture").first.screenshot())).convert("RGB")
        return [shot.getpixel((int(x * shot.width), shot.height // 2)) for x in (0.4, 0.9)]

    red, dimmed = colours()
    page.uncheck("#overlay")
    assert colours()[0] == red == pytest.approx((200, 30, 30), abs=25)
    assert colours()[1][2] > 170 > 120 > dimmed[2]


def test_a_thumbnail_opens_larger(store, tmp_path, page):
    page.goto(cosegd.open(store).report(tmp_path / "report").with_name("class-1.html").as_uri())
    small = page.locator(".picture").first.bounding_box()["width"]
    page.locator(".picture").first.click()
    large = page.locator("#viewer .sheet").bounding_box()["width"]
    assert large > 3 * small and page.inner_text("#viewer .title") == "a.jpg"
    page.keyboard.press("+")
    assert page.locator("#viewer .sheet").bounding_box()["width"] > large
    page.keyboard.press("ArrowRight")
    assert "2 instances" in page.inner_text("#viewer .about")
    page.keyboard.press("o")
    assert not page.locator("#viewer .overlay").is_visible()
    page.keyboard.press("Escape")
    assert not page.locator("#viewer").is_visible()


def test_it_shows_corrections_and_where_settings_differ(store, tmp_path, page):
    add_run(store, {"cow": {"a.jpg": Photo()}}, recipe="other")
    cosegd.correct(store, {"cat/deep/c.jpg": block(5, 5, 9, 9)}, reject=["cat/b.jpg"])
    page.goto(cosegd.open(store).report(tmp_path / "report").as_uri())
    assert "differ: recipe toy for cat, dog; recipe other for cow" in page.inner_text("body")
    page.goto((tmp_path / "report/class-1.html").as_uri())
    assert names(page) == ["deep/c.jpg", "a.jpg"]
    assert page.locator("figure .mark").all_inner_texts() == ["corrected", ""]
    assert "1 corrected · 1 rejected and left out" in page.inner_text(".lead")


def test_names_stay_text(tmp_path, page):
    label, path = (
        "</title><script>alert(1)</script>",
        '"><img src=x onerror=alert(1)>{{7*7}}\udcff\x1b',
    )
    add_run(tmp_path / "store", {label: {path: Photo(), "<b>.jpg": "<i>cause</i>"}})
    page.goto(cosegd.open(tmp_path / "store").report(tmp_path / "report").as_uri())
    page.get_by_role("link", name=label).click()
    page.wait_for_load_state()
    assert (page.inner_text("h1"), page.title()) == (label, f"{label} · cosegd")
    assert names(page) == [path[:-2] + r"\udcff\x1b"]
    assert (page.locator("img").count(), page.locator("script").count()) == (2, 1)
    page.goto((tmp_path / "report/refused.html").as_uri())
    assert "<b>.jpg\t<i>cause</i>" in page.inner_text("body")


def test_a_sample_says_that_it_is_one(tmp_path, page, monkeypatch):
    photos = {f"{n:02}": Photo(confidence=n / 20) for n in range(21)}
    classes = {"cat": photos, "dog": {"a": Photo()}}
    add_run(tmp_path / "store", classes, pending={"cow": ("describe", 9)})
    monkeypatch.setattr(pages, "THUMBNAILS", 6)
    page.goto(cosegd.open(tmp_path / "store").report(tmp_path / "report").as_uri())
    assert "a sample: 6 of 22 images" in page.inner_text("body")
    assert "9 images pending" in page.inner_text("body")
    page.goto((tmp_path / "report/class-1.html").as_uri())
    assert "A sample: 5 of 21 images" in page.inner_text("#present")
    assert names(page) == ["20", "15", "10", "05", "00"]


def test_masks_still_show_when_the_sources_are_gone(store, tmp_path, page):
    shutil.rmtree(tmp_path / "photos")
    first = cosegd.open(store).report(tmp_path / "report", label="dog", min_confidence=0.5)
    page.goto(first.with_name("class-1.html").as_uri())
    assert "No photograph: dog/a.jpg cannot be read" in page.inner_text("figure")
    assert "min_confidence 0.5" in page.inner_text("footer")
