"""What jobs and queries make of people's decisions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cosegd
from cosegd.store import corrections, upkeep
from cosegd.store.corrections import Decision, drawn
from cosegd.store.writer import open_beside_a_job
from tests.engine.driving import contents, wait_for
from tests.results.stores import Photo, add_run, block, pets
from tests.scripted import Guided, write_image

MASK = block(2, 3, 12, 9)


def decide(store, label, path, verdict=MASK):
    subject = cosegd.open(store).image(label, path).subject
    decision = Decision(subject, verdict) if isinstance(verdict, str) else drawn(subject, verdict)
    with open_beside_a_job(store) as writer:
        return corrections.decide(writer, [decision])


@pytest.fixture
def run(run_scripted, photos, store):
    run_scripted(photos, store, Guided())
    return lambda **options: run_scripted(photos, store, Guided(), **options)


def test_a_mask_is_served_at_once_and_overrules_absence(store):
    add_run(store, pets())
    results = cosegd.open(store)
    earlier = results.images()
    decide(store, "cat", "deep/c.jpg")
    revision = decide(store, "cat", "a.jpg", "reject")
    (result,) = results.images(
        corrected=True, present=True, min_confidence=1, min_area=60, max_area=60
    )
    assert (result.path, result.box, result.checked) == ("deep/c.jpg", (2, 3, 12, 9), True)
    assert np.array_equal(result.mask, MASK)
    assert [(each.area, each.score) for each in result.instances] == [(60, 1)]
    assert (len(results.images()), len(results.table()), len(list(earlier))) == (4, 4, 5)
    assert [each.path for each in results.images(rejected=True)] == ["a.jpg"]
    assert results.image("dog", "a.jpg").rejected is False
    assert [results.status()[key] for key in ("absent", "corrected", "rejected")] == [0, 1, 1]
    with open_beside_a_job(store) as writer:
        corrections.undo(writer, revision)
    assert len(results.images()) == 5


def test_the_next_run_fits_the_corrected_class_alone(run, store):
    before = contents(store)
    revision = decide(store, "cat", "003.png")
    decide(store, "dog", "020.png", "accept")
    assert run(keep_models=True, client=object())["fitted"] == 0
    summary = run()
    assert [summary[key] for key in ("fitted", "solved", "described")] == [1, 9, 0]
    assert {key[0] for key, value in contents(store).items() if value != before[key]} == {"cat"}
    assert summary["changed"] == 8
    assert run(client=object())["fitted"] == 0
    with open_beside_a_job(store) as writer:
        corrections.undo(writer, revision)
    assert (run(client=object())["solved"], contents(store)) == (0, before)


def test_a_rejected_image_has_no_more_influence_than_a_deleted_one(
    run_scripted, photos, store, fresh
):
    run_scripted(photos, store)
    decide(store, "cat", "003.png", "reject")
    assert run_scripted(photos, store)["fitted"] == 1
    assert cosegd.open(store).image("cat", "003.png").rejected
    (photos / "cat/003.png").unlink()
    assert contents(store) == fresh(photos)


def test_none_is_lost(run, run_scripted, photos, store, command):
    decide(store, "cat", "003.png")
    run_scripted(photos, store)
    (photos / "cat/003.png").rename(photos / "cat/renamed.png")
    upkeep.prune(store, superseded=True)
    stopped = command("forget", store, "--classes", "cat,dog")
    assert (stopped.returncode, "cat has 1 correction" in stopped.stderr) == (2, True)
    assert len(contents(store)) == 18
    (photos / "cat").rename(photos / "kitten")
    assert run()["notes"][-1].endswith("takes its place, with its 1 correction")
    assert command("forget", store, "--classes", "cat").returncode == 0
    assert np.array_equal(cosegd.open(store).image("kitten", "renamed.png").mask, MASK)
    assert run(client=object())["fitted"] == 0


def test_one_made_during_a_job_is_kept_and_steers_the_next(
    run, run_scripted, photos, store, script
):
    write_image(photos / "cat/new.png", 10)
    script.plan("solve", 10, "wait")
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run_scripted, photos, store, Guided(script))
        try:
            wait_for(lambda: 10 in script.calls("solve") or job.done())
            decide(store, "cat", "003.png")
        finally:
            script.clear("solve", 10)
        assert job.result()["fitted"] == 1
    assert np.array_equal(cosegd.open(store).image("cat", "003.png").mask, MASK)
    assert run()["fitted"] == 1


def test_an_acceptance_holds_while_the_mask_is_nearly_the_same(store):
    first = Photo(block(0, 0, 20, 20))
    add_run(store, {"cat": {"a.jpg": first}})
    decide(store, "cat", "a.jpg", "accept")
    for width, checked in ((21, True), (30, False)):
        add_run(store, {"cat": {"a.jpg": Photo(block(0, 0, width, 20), data=first.encoded())}})
        (snapshot,) = cosegd.open(store).images().view.snapshots
        with open_beside_a_job(store) as writer:
            corrections.carry_acceptances(writer, snapshot.class_id, snapshot.id)
        assert (cosegd.open(store)[0].checked, cosegd.open(store)[0].corrected) == (checked, False)
