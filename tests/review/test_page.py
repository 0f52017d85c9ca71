"""The review page, in a real Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

import cosegd
from cosegd.models import sam
from cosegd.review.proposals import has_sam_weights
from cosegd.sources.composed import write_composed
from cosegd.store.writer import open_writer
from tests.chromium import browser as browser
from tests.results.stores import Photo, add_run, block

SHAPE = (120, 160)
OBJECT = block(20, 20, 80, 100, SHAPE)
MISSED = block(110, 30, 150, 90, SHAPE)
SPECK = block(5, 112, 7, 114, SHAPE)
expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser):
    """A script's error, a dialog or a request to another host fails the test."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.set_default_timeout(60_000)
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or trouble.append(r.url))
    yield page
    page.close()
    assert not trouble


def card(page, index):
    return page.locator(f'#grid figure[data-index="{index}"]')


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def paths(store, **filters):
    return [result.path for result in cosegd.open(store).images(**filters)]


def open_first(page, *keys):
    card(page, 0).dblclick()
    press(page, *keys)
    page.wait_for_selector('#viewer[data-ready="true"]')


def at(page, x, y, width=SHAPE[1]):
    sheet = page.locator(".sheet").bounding_box()
    return sheet["x"] + x * sheet["width"] / width, sheet["y"] + y * sheet["width"] / width


def drag(page, start, end):
    page.mouse.move(*at(page, *start))
    page.mouse.down()
    page.mouse.move(*at(page, *end), steps=3)
    page.mouse.up()


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_class_is_checked_from_the_grid_and_outlives_a_kill(tmp_path, page, serve):
    name = '"><img src=x onerror=alert(1)>{{7*7}}'
    photos = {
        f"{n:03}.jpg": Photo(block(0, 0, 1 + n % 30, 1 + n // 30), 1 - n / 300) for n in range(300)
    }
    add_run(store := tmp_path / "store", {"cat": photos, "<b>dog</b>": {name: Photo()}})
    page.goto((server := serve(store)).address)
    expect(card(page, 0).locator(".name")).to_have_text(name)
    assert page.locator("#class option").all_inner_texts() == ["<b>dog</b>", "cat"]
    press(page, "]")
    expect(card(page, 0).locator(".name")).to_have_text("299.jpg")
    assert page.locator("#grid figure").count() < 100

    card(page, 1).click()
    card(page, 3).click(modifiers=["Shift"])
    press(page, "r")
    card(page, 5).click()
    while page.locator("#grid img").evaluate_all("all => all.some(each => !each.complete)"):
        page.wait_for_timeout(50)
    press(page, "n")
    expect(page.locator("#tally")).to_have_text("27 of 300 images checked · 1 selected")
    assert paths(store, rejected=True) == ["296.jpg", "297.jpg", "298.jpg"]
    assert paths(store, checked=True) == [f"{n}.jpg" for n in (*range(272, 294), 295, 299)]
    press(page, "z")
    expect(page.locator("#tally")).to_contain_text("3 of 300")
    press(page, "y")
    expect(page.locator("#tally")).to_contain_text("27 of 300")
    press(page, "Escape", "End", "a")
    expect(card(page, 299)).to_have_attribute("data-mark", "accepted")

    server.end(kill=True)
    press(page, "r")
    expect(page.locator("#message")).to_contain_text("was not saved")
    page.goto(serve(store).address + "#1")
    expect(page.locator("#tally")).to_have_text("28 of 300 images checked")
    assert card(page, 0).locator(".name").inner_text() == "294.jpg"
    press(page, "6")
    expect(page.locator('#grid figure[data-mark="rejected"]')).to_have_count(3)


@pytest.fixture
def missed(tmp_path):
    """A mask that lacks the second of two objects. No hierarchy is stored, as after `prune`."""
    photo = Photo(OBJECT | SPECK, data=Photo(OBJECT | MISSED).encoded())
    add_run(tmp_path / "store", {"cat": {"a.png": photo}})
    return tmp_path / "store"


def edited(page, store, action):
    with page.expect_response(lambda response: response.url.endswith(("/edit", "/undo"))):
        action()
    return cosegd.open(store)[0]


def test_clicks_boxes_and_the_brush_change_a_mask_while_a_job_runs(missed, page, serve):
    page.goto(serve(missed).address)
    open_first(page, "]", "]")
    with open_writer(missed):
        result = edited(page, missed, lambda: page.mouse.click(*at(page, 130, 60)))
        press(page, "p")
        expect(page.locator("#message")).to_contain_text("A job is writing to this store")
    assert result.corrected and jaccard(result.mask, OBJECT | MISSED) > 0.97
    assert len(result.instances) == 2
    expect(page.locator("#viewer .mark")).to_have_text("corrected")
    result = edited(page, missed, lambda: page.mouse.click(*at(page, 30.5, 30.5)))
    assert not result.mask[30, 30] and result.mask[MISSED].all()
    result = edited(page, missed, lambda: drag(page, (15, 15), (85, 105)))
    assert jaccard(result.mask, OBJECT | MISSED) > 0.9

    press(page, "3", "+")
    before = result.mask
    painted = edited(page, missed, lambda: drag(page, (95, 40), (95, 80))).mask ^ before
    assert painted[40:80, 94:96].all() and not painted[:, :90].any() and not painted[:, 100:].any()
    page.keyboard.down("Shift")
    assert not edited(page, missed, lambda: drag(page, (40, 60), (60, 60))).mask[60, 40:60].any()
    page.keyboard.up("Shift")
    for _ in range(5):
        result = edited(page, missed, lambda: press(page, "z"))
    assert not result.corrected and np.array_equal(result.mask, OBJECT | SPECK)

    add_run(missed, {"cat": {"a.png": Photo(MISSED, data=result.read_bytes())}})
    press(page, "a")
    expect(page.locator("#message")).to_contain_text("given this class new masks")
    assert not paths(missed, checked=True)


def test_sam_gives_the_object_under_a_click(missed, page, serve):
    if not (sam.is_installed() and has_sam_weights(None)):
        pytest.skip("no SAM")
    page.goto(serve(missed, "--sam").address)
    open_first(page, "2")
    page.keyboard.down("Alt")
    result = edited(page, missed, lambda: page.mouse.click(*at(page, 130, 60)))
    assert result.has_own_instances and jaccard(result.instance_map == 2, MISSED) > 0.9


def test_applying_refits_the_class_with_its_own_settings(tmp_path, page, serve, client):
    write_composed(tmp_path / "photos", ["cup", "pagoda"], 4)
    store = tmp_path / "store"
    before = cosegd.run(tmp_path / "photos", store, preset="fast", client=client, progress=False)
    page.goto(serve(store).address)
    open_first(page, "Delete", "]", "]")
    assert edited(page, store, lambda: page.mouse.click(*at(page, 3, 3, 400)))
    press(page, "p")
    expect(page.locator("#job")).to_contain_text("Applying to cup")
    expect(page.locator('#filters [aria-pressed="true"]')).to_contain_text(
        "Changed", timeout=300_000
    )

    after = cosegd.open(store)
    assert {str(result.settings) for result in after} == {"recipe semantic, preset fast"}
    assert [each.run for each in after.images().view.snapshots] == [2, 1]
    ours = after.images("cup", corrected=False)
    alike = {r.path: jaccard(r.mask, before.image("cup", r.path).mask) for r in ours}
    assert card(page, 0).locator(".name").inner_text() == min(alike, key=alike.get)
