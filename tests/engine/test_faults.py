"""Faults on a running cluster: the final masks, and what was computed again."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import cosegd
from cosegd.cli import verify
from cosegd.errors import CosegdError
from cosegd.store.lock import StoreBusy, is_locked
from tests.engine.driving import contents, wait_for
from tests.scripted import Scripted, write_image


@pytest.fixture
def held_job(run_scripted, photos, store, script):
    """Start a job, and return once an image is held in a stage. The result lets it go on."""
    with ThreadPoolExecutor(1) as pool:
        held = []

        def start(stage, number):
            held[:] = stage, number
            script.plan(stage, number, "wait")
            job = pool.submit(run_scripted, photos, store, Scripted(script))
            wait_for(lambda: number in script.calls(stage) or job.done())

            def finish():
                script.clear(*held)
                return job.result()

            return finish

        yield start
        script.clear(*held)


@pytest.mark.parametrize("stage", ["describe", "fit", "solve"])
def test_a_killed_worker_costs_only_its_task(run_scripted, photos, store, script, fresh, stage):
    script.plan(stage, 3, "kill", once=True)
    summary = run_scripted(photos, store, Scripted(script, fit_sample=9))
    assert (summary["described"], summary["refused"]) == (18, 0)
    assert script.calls(stage).count(3) == 2
    assert len(script.calls("describe")) <= 18 + 2 * 5
    assert contents(store) == fresh(photos, recipe=Scripted(fit_sample=9))


@pytest.mark.parametrize(
    ("stage", "action", "cause"),
    [
        ("describe", "kill", "killed its worker"),
        ("describe", "hang", "hung its worker"),
        ("solve", "kill", "killed its worker"),
        ("describe", "hang-with-gil", "hung its worker"),
    ],
)
def test_a_deadly_image_alone_is_refused(
    run_scripted, photos, store, script, fresh, stage, action, cause
):
    script.plan(stage, 3, action)
    timeout = 60 if action == "kill" else 1.5
    summary = run_scripted(photos, store, Scripted(script), image_timeout=timeout)
    assert (summary["done"], summary["refused"]) == (17, 1)
    (refused,) = cosegd.open(store).refused()
    assert (refused.path, cause in refused.cause) == ("003.png", True)
    (photos / "cat/003.png").unlink()
    assert contents(store) == fresh(photos)

    write_image(photos / "cat/003.png", 3)
    script.clear(stage, 3)
    assert run_scripted(photos, store)["refused"] == 1
    assert run_scripted(photos, store, retry_refused=True)["refused"] == 0
    assert contents(store) == fresh(photos)


def test_a_bug_fails_its_class_by_name_and_refuses_nothing(run_scripted, photos, store, script):
    script.plan("describe", 3, "raise")
    summary = run_scripted(photos, store, Scripted(script))
    assert (summary["done"], summary["pending"], summary["refused"]) == (9, 9, 0)
    assert "ZeroDivisionError" in summary["faults"][0]
    assert "cat/003.png" in summary["faults"][0]
    assert run_scripted(photos, store)["done"] == 18


@pytest.mark.parametrize("stage", ["describe", "solve"])
def test_an_edit_during_a_job_gives_the_result_of_a_fresh_run(
    held_job, photos, store, script, fresh, stage
):
    finish = held_job(stage, 3)
    write_image(photos / "cat/003.png", 60)
    write_image(photos / "dog/025.png", 61)
    (photos / "cat/008.png").unlink()
    summary = finish()
    assert (summary["refused"], summary["faults"]) == (0, [])
    described = script.calls("describe")
    assert len(described) == len(set(described))
    expected, found = fresh(photos), contents(store)
    assert {k: v for k, v in found.items() if k[0] == "cat"} == {
        k: v for k, v in expected.items() if k[0] == "cat"
    }


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_source_that_vanishes_stops_the_job(
    held_job, run_scripted, photos, store, script, fresh, leaves_mount_point
):
    finish = held_job("describe", 3)
    away = photos.rename(photos.with_name("away"))
    if leaves_mount_point:
        photos.mkdir()
    with pytest.raises(CosegdError, match=r"the job stopped: .*(photos|vanished)"):
        finish()
    assert cosegd.open(store).status()["refused"] == 0
    shutil.rmtree(photos, ignore_errors=True)
    away.rename(photos)
    assert run_scripted(photos, store)["described"] < 18
    assert contents(store) == fresh(photos)


def test_during_a_job_a_writer_is_refused_and_a_reader_sees_whole_classes(
    held_job, run_scripted, photos, store
):
    finish = held_job("solve", 25)
    assert is_locked(store)
    with pytest.raises(StoreBusy):
        run_scripted(photos, store)
    seen = contents(store)
    assert len(seen) in (0, 9)
    assert all(label == "cat" for label, _ in seen)
    idle_reader = iter(cosegd.open(store).images())
    next(idle_reader, None)
    assert finish()["done"] == 18
    assert not is_locked(store)


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[data.index(b"grey/c/0/0") + 40] ^= 1
    file.write_bytes(data)


DAMAGE = pytest.mark.parametrize(
    "damage",
    [lambda f: f.unlink(), lambda f: f.write_bytes(f.read_bytes()[:-50]), flip_a_byte],
    ids=["deleted", "cut", "flipped"],
)


@DAMAGE
def test_verify_names_a_damaged_batch_and_a_run_repairs_it(run_scripted, photos, store, damage):
    run_scripted(photos, store)
    before, victim = contents(store), min((store / "arrays").iterdir())
    damage(victim)
    checked = CliRunner().invoke(verify.command, [str(store)])
    assert checked.exit_code == 1
    assert victim.name in checked.output
    assert 0 < run_scripted(photos, store)["described"] < 18
    assert CliRunner().invoke(verify.command, [str(store)]).exit_code == 0
    assert contents(store) == before


@DAMAGE
def test_a_damaged_batch_is_never_read_as_data(run_scripted, photos, store, fresh, damage):
    run_scripted(photos, store)
    damage(min((store / "arrays").iterdir()))
    summary = run_scripted(photos, store, Scripted(group_size=3))
    assert 0 < summary["described"] < 18
    assert contents(store) == fresh(photos, recipe=Scripted(group_size=3))


def test_a_batch_with_no_row_is_swept_and_other_files_are_not(run_scripted, photos, store):
    run_scripted(photos, store)
    orphan, foreign = store / "arrays" / f"{'0' * 32}.zip", store / "arrays" / "mine.zip"
    orphan.touch()
    foreign.touch()
    run_scripted(photos, store)
    assert (orphan.exists(), foreign.exists()) == (False, True)
