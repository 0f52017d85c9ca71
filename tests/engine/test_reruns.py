"""What a later run computes, and what readers see afterwards."""

import os
import shutil

import pytest

import cosegd
from cosegd.engine.summary import raise_if_failed
from cosegd.errors import CosegdError
from cosegd.store import upkeep
from tests.engine.driving import contents
from tests.scripted import Scripted, write_classes, write_image


def counts(summary):
    return [summary[name] for name in ("images", "described", "reused", "refused")]


def batch_files(store):
    return sorted((store / "arrays").iterdir())


def test_a_second_run_computes_nothing_and_needs_no_cluster(run_scripted, photos, store):
    assert counts(run_scripted(photos, store)) == [18, 18, 0, 0]
    first = contents(store)
    again = run_scripted(photos, store, client=object())
    assert counts(again) == [18, 0, 18, 0]
    assert contents(store, run=again["run"]) == first


def test_a_class_does_not_depend_on_the_others(photos, fresh):
    cats = {key: value for key, value in fresh(photos).items() if key[0] == "cat"}
    assert len(cats) == 9
    assert fresh(photos, classes=["cat"]) == cats


def test_copies_and_photos_in_two_classes_are_described_once(run_scripted, photos, store, script):
    shutil.copy(photos / "cat/001.png", photos / "cat/copy.png")
    write_classes(photos, dog=range(9))
    assert counts(run_scripted(photos, store, Scripted(script))) == [28, 18, 10, 0]
    assert script.calls("describe") == [*range(9), *range(20, 29)]
    found = contents(store)
    assert found["cat", "copy.png"] == found["cat", "001.png"] != found["dog", "001.png"]


@pytest.mark.parametrize(
    ("change", "described", "solved"),
    [
        (lambda cat: write_image(cat / "new.png", 50), [50], 10),
        (lambda cat: (cat / "003.png").unlink(), [], 8),
        (lambda cat: write_image(cat / "003.png", 51), [51], 9),
        (lambda cat: (cat / "003.png").rename(cat / "other.png"), [], 0),
        (lambda cat: os.utime(cat / "003.png", (1, 1)), [], 0),
    ],
    ids=["added", "removed", "edited", "renamed", "touched"],
)
def test_a_changed_class_equals_a_fresh_run(
    run_scripted, photos, store, script, fresh, change, described, solved
):
    first = run_scripted(photos, store)
    before = contents(store)
    change(photos / "cat")
    assert run_scripted(photos, store, Scripted(script))["solved"] == solved
    assert script.calls("describe") == described
    assert contents(store) == fresh(photos)
    assert contents(store, run=first["run"]) == before


def test_a_solver_setting_costs_no_describing_and_no_fit(run_scripted, photos, store):
    run_scripted(photos, store)
    trial = run_scripted(photos, store, Scripted(group_size=2), classes=["cat"])
    assert (trial["described"], trial["fitted"], trial["solved"]) == (0, 0, 9)
    assert len({group for _, group, _ in contents(store, run=trial["run"]).values()}) == 5


def test_the_newest_result_wins_class_by_class(run_scripted, photos, store, fresh):
    other = Scripted(group_size=2)
    first = run_scripted(photos, store)
    (photos / "cat/003.png").unlink()
    second = run_scripted(photos, store, other, classes=["cat"])
    assert "1 finished class (cat)" in second["notes"][0]
    assert contents(store) == fresh(photos) | fresh(photos, recipe=other, classes=["cat"])
    assert "differ" in str(cosegd.open(store).images().view)
    assert len(contents(store, run=first["run"])) == 18

    run_scripted(photos, store, limit=3, classes=["cat"])
    assert contents(store) == fresh(photos) | fresh(photos, recipe=other, classes=["cat"])
    run_scripted(photos, store)
    found_computed = run_scripted(photos, store, other, classes=["cat"], client=object())
    assert (found_computed["solved"], found_computed["changed"] > 0) == (0, True)
    assert contents(store) == fresh(photos) | fresh(photos, recipe=other, classes=["cat"])


def test_a_renamed_class_takes_the_place_of_the_old_one(run_scripted, photos, store, fresh):
    run_scripted(photos, store, prune=True)
    for old, new in (("cat", "kitten"), ("kitten", "cat")):
        (photos / old).rename(photos / new)
        summary = run_scripted(photos, store)
        assert (summary["described"], summary["solved"]) == (0, 0)
        assert summary["notes"] == [
            f"{old} is gone and {new} holds its images, so it takes its place"
        ]
        assert contents(store) == fresh(photos)
        assert cosegd.open(store).status()["done"] == 18


def test_a_class_in_another_source_is_not_taken_for_renamed(run_scripted, photos, store, tmp_path):
    run_scripted(photos, store)
    assert run_scripted(write_classes(tmp_path / "more", pet=range(9)), store)["notes"] == []
    assert cosegd.open(store).labels == ["cat", "dog", "pet"]


def test_a_limited_run_never_supersedes_a_full_one(run_scripted, photos, store):
    run_scripted(photos, store, limit=2)
    assert len(contents(store)) == 4
    assert run_scripted(photos, store)["described"] == 14
    limited = run_scripted(photos, store, limit=3, classes=["dog"])
    assert [path for _, path in contents(store, run=limited["run"])] == [
        "020.png",
        "021.png",
        "022.png",
    ]
    assert len(contents(store)) == 18


def test_a_missing_or_empty_class_keeps_its_results_until_forgotten(
    run_scripted, photos, store, command
):
    run_scripted(photos, store)
    before = contents(store)
    for file in (photos / "cat").iterdir():
        file.unlink()
    summary = run_scripted(photos, store)
    assert (summary["images"], summary["notes"][0].endswith("`cosegd forget`: cat")) == (9, True)
    assert contents(store) == before
    files = batch_files(store)
    assert "near it: cat" in command("forget", store, "--classes", "cats").stderr
    assert command("forget", store, "--classes", "cat").returncode == 0
    assert contents(store) == {key: value for key, value in before.items() if key[0] == "dog"}
    assert 0 < len(batch_files(store)) < len(files)


def test_a_moved_data_set_is_not_described_again(run_scripted, photos, store, fresh):
    run_scripted(photos, store)
    moved = photos.rename(photos.with_name("moved"))
    write_image(moved / "cat/003.png", 60)
    (moved / "dog/020.png").unlink()
    assert run_scripted(moved, store)["described"] == 1
    assert contents(store) == fresh(moved)
    assert run_scripted(moved, store, client=object())["described"] == 0


def test_a_new_source_adds_to_a_class(run_scripted, photos, store, fresh, tmp_path):
    more = write_classes(tmp_path / "more", cat=[40, 41], bird=[42])
    run_scripted(photos, store)
    assert run_scripted(more, store)["described"] == 3
    assert contents(store) == fresh([photos, more])


def test_a_source_out_of_reach_keeps_its_masks(run_scripted, photos, store, fresh, tmp_path):
    more = write_classes(tmp_path / "more", cat=[40, 41])
    run_scripted(photos, store)
    before = contents(store)
    away = photos.rename(tmp_path / "unplugged")
    assert "out of reach" in run_scripted(more, store)["notes"][0]
    after = contents(store)
    assert len(after) == 20
    assert all(after[key][0] == before[key][0] for key in before)
    assert after["cat", "040.png"][1] not in {after[key][1] for key in before if key[0] == "cat"}
    away.rename(photos)
    run_scripted(more, store)
    assert contents(store) == fresh([photos, more])


@pytest.mark.parametrize("first_is_there", [True, False])
def test_two_sources_with_different_files_at_one_path_are_an_error(
    run_scripted, photos, store, tmp_path, first_is_there
):
    run_scripted(photos, store)
    before = contents(store)
    write_image(tmp_path / "other/cat/003.png", 70)
    if not first_is_there:
        shutil.rmtree(photos)
    summary = run_scripted(tmp_path / "other", store)
    with pytest.raises(CosegdError, match=r"different files for cat/003\.png"):
        raise_if_failed(summary, strict=False)
    assert contents(store) == before


def test_bad_files_are_refused_by_name_and_change_no_mask(run_scripted, photos, store, fresh):
    expected = fresh(photos)
    (photos / "cat/empty.jpg").touch()
    (photos / "cat/cut.png").write_bytes((photos / "cat/001.png").read_bytes()[:900])
    (photos / "dog/dangling.jpg").symlink_to(photos / "nowhere")
    for described in (18, 0):
        summary = run_scripted(photos, store)
        assert counts(summary) == [21, described, 18 - described, 3]
    assert contents(store) == expected
    assert {r.path for r in cosegd.open(store).refused()} == {
        "empty.jpg",
        "cut.png",
        "dangling.jpg",
    }
    raise_if_failed(summary, strict=False)
    with pytest.raises(CosegdError, match="refused 3 images"):
        raise_if_failed(summary, strict=True)


@pytest.mark.parametrize("as_it_goes", [True, False])
def test_pruning_keeps_every_result(run_scripted, photos, store, fresh, as_it_goes):
    write_classes(photos, dog=[1, 2])
    assert run_scripted(photos, store, prune=as_it_goes)["described"] == 18
    if not as_it_goes:
        assert upkeep.prune(store).size > 0
    assert batch_files(store) == []
    assert contents(store) == fresh(photos)
    (photos / "dog/020.png").rename(photos / "dog/renamed.png")
    assert run_scripted(photos, store)["described"] == 0
    write_image(photos / "cat/new.png", 50)
    assert run_scripted(photos, store)["described"] == 10
    assert contents(store) == fresh(photos)


def test_names_of_any_bytes_survive(run_scripted, store, tmp_path):
    label, path = os.fsdecode(b"caf\xe9 '\"%"), os.fsdecode(b"deep/\xff\n\xe7\x8c\xab?.PNG")
    write_image(tmp_path / "odd" / label / path, 1)
    write_image(tmp_path / "odd" / label / "plain.png", 2)
    run_scripted(tmp_path / "odd", store / "a #?%20 [b]")
    assert list(contents(store / "a #?%20 [b]")) == [(label, path), (label, "plain.png")]


def test_a_store_inside_its_source_is_not_input(run_scripted, photos):
    for _ in range(2):
        summary = run_scripted(photos, photos / "store")
        assert (summary["images"], summary["classes"], summary["other_files"]) == (18, 2, 0)
