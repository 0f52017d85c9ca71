import json

from cosegd.store.writer import open_writer
from tests.results.stores import Photo, add_run
from tests.scripted import write_classes


def counts(command, store):
    status = json.loads(command("status", store, "--json").stdout)
    return status["done"], status["pending"], status["refused"]


def photos(count):
    return {f"{n}.jpg": Photo() for n in range(count)}


def test_the_counts_of_a_real_job(tmp_path, run_scripted, command):
    source = write_classes(tmp_path / "photos", cat=range(5), dog=range(5, 8))
    (source / "dog/empty.jpg").touch()
    run_scripted(source, tmp_path / "store")
    assert counts(command, tmp_path / "store") == (8, 0, 1)
    status = json.loads(command("status", tmp_path / "store", "--json").stdout)
    on_disk = sum(file.stat().st_size for file in (tmp_path / "store").rglob("*") if file.is_file())
    assert status["disk"]["total"] == on_disk
    assert (status["runs"][0]["state"], status["runs"][0]["rate"] > 0) == ("finished", True)
    assert "dog/empty.jpg  the file is empty" in command("status", tmp_path / "store").stdout


def test_later_runs_do_not_hide_what_is_pending(tmp_path, command):
    store = tmp_path / "store"
    add_run(store, {"ant": photos(2)}, pending={"cat": ("solve", 3), "dog": ("waiting", 4)})
    assert counts(command, store) == (2, 7, 0)
    add_run(store, {"cat": photos(3)})
    assert counts(command, store) == (5, 4, 0)
    add_run(store, {"dog": photos(1)}, limited=True)
    assert counts(command, store) == (5, 4, 0)
    add_run(store, {"ant": photos(2)}, recipe="trial")
    assert counts(command, store) == (5, 4, 0)
    add_run(store, {"dog": photos(4)})
    assert counts(command, store) == (9, 0, 0)


def test_a_trial_does_not_hide_a_job_that_has_finished_no_class(tmp_path, command):
    add_run(tmp_path / "store", {}, pending={"cat": ("describe", 30)})
    add_run(tmp_path / "store", {"cat": photos(1)}, recipe="trial", limited=True)
    assert counts(command, tmp_path / "store") == (0, 30, 0)


def test_a_changed_class_is_pending_again(store, command):
    add_run(store, {}, pending={"dog": ("waiting", 2)})
    assert counts(command, store) == (3, 2, 1)


def test_the_lock_tells_a_running_job_from_a_killed_one(tmp_path, command):
    store = tmp_path / "store"
    add_run(store, {}, pending={"cat": ("describe", 3)})
    with open_writer(store):
        assert ": a job is running" in command("status", store).stdout
    text = command("status", store).stdout
    assert "no job is running" in text and "killed" in text and "1 being described" in text


def test_names_cannot_drive_the_terminal(tmp_path, command):
    add_run(tmp_path / "store", {"\x1b[2J[red]\udcff": {"a\r.jpg": "bad\x07", "b.jpg": Photo()}})
    text = command("status", tmp_path / "store").stdout
    assert r"\x1b[2J[red]\udcff/a\r.jpg  bad\x07" in text
    assert text.replace("\n", "").isprintable()


def test_long_lists_are_cut_and_say_so(tmp_path, command):
    add_run(tmp_path / "store", {f"c{n:02}": {"a.jpg": "empty"} for n in range(23)})
    text = command("status", tmp_path / "store").stdout
    assert "3 more classes" in text and "13 more refused images" in text
    assert command("status", tmp_path / "store", "--all").stdout.count("a.jpg") == 23


def test_a_store_with_nothing_in_it(tmp_path, command):
    assert command("status", tmp_path).returncode == 2
    with open_writer(tmp_path, create=True):
        pass
    assert "0 done, 0 pending" in command("status", tmp_path).stdout
    for name, option in (("export", "--out"), ("report", "--out"), ("evaluate", "--truth")):
        done = command(name, tmp_path, option, tmp_path / "out")
        assert (done.returncode, "see `cosegd status`" in done.stderr) == (1, True)


def test_absent_images_are_counted(store, command):
    status = json.loads(command("status", store, "--json").stdout)
    assert [status["absent"], *(each["absent"] for each in status["classes"])] == [1, 1, 0]
    assert "1 absent" in command("status", store).stdout
