"""The sample of other classes that each class is fitted against."""

import shutil

import pytest

import cosegd
from cosegd.engine import describing
from cosegd.store import upkeep
from cosegd.store.blobs import decode_arrays
from cosegd.store.index import Index
from cosegd.store.models import portable
from tests.engine.driving import contents
from tests.scripted import Guided, write_classes, write_image


def references(store):
    """The numbers of each class's reference images."""
    return {
        each.label: decode_arrays(portable(Index(store), each.model_id, None).data)[
            "reference"
        ].tolist()
        for each in cosegd.open(store).images().view.snapshots
    }


@pytest.fixture
def run(run_scripted, store):
    return lambda sources, **options: run_scripted(sources, store, Guided(), **options)


@pytest.mark.parametrize("sizes", [1, 50], ids=["all differ", "all alike"])
def test_it_is_spread_over_the_others_by_content_alone(run, run_scripted, tmp_path, store, sizes):
    numbers = {"ant": range(5), "bee": range(10, 15), "cat": range(20, 25)}
    numbers = {label: [sizes * n for n in some] for label, some in numbers.items()}
    photos = write_classes(tmp_path / "photos", **numbers)
    assert run(photos)["described"] == 15
    found = references(store)
    for label, reference in found.items():
        assert [len(set(reference) & set(own)) for own in numbers.values()] == [
            0 if each == label else 3 for each in numbers
        ]
    names = {"ant": "zebra", "bee": "moth", "cat": "asp"}
    for label, some in numbers.items():
        for place, number in enumerate([*reversed(some), some[0]]):
            write_image(tmp_path / f"part{place % 2}" / names[label] / f"{place}.png", number)
    run_scripted([tmp_path / "part1", tmp_path / "part0"], tmp_path / "other", Guided())
    assert references(tmp_path / "other") == {names[label]: found[label] for label in names}


def test_a_class_is_never_its_own_counter_example(run, photos, store):
    write_classes(photos, pet=[*range(9), 20, 21])
    run(photos)
    assert set(references(store)["pet"]) <= set(range(22, 29))


def test_few_files_are_hashed_before_the_first_fit(run, tmp_path, monkeypatch):
    photos = write_classes(
        tmp_path / "photos", **{f"c{n}": range(50 * n, 50 * n + 20) for n in range(12)}
    )
    asked, hash = [], describing.Describer.hash

    def counting(self, wanted):
        asked.append(sum(map(len, wanted.values())) if len(wanted) > 1 else 0)
        return hash(self, wanted)

    monkeypatch.setattr(describing.Describer, "hash", counting)
    run(photos)
    assert 0 < sum(asked) <= 12


@pytest.mark.parametrize("pruned", [False, True])
def test_a_new_class_changes_no_other_until_refit(run, photos, store, fresh, command, pruned):
    run(photos, classes=["cat"], prune=pruned)
    alone = contents(store)
    assert cosegd.open(store).status()["weak_reference"] == []
    added = run(photos, classes=["dog"], prune=pruned)
    assert (added["changed"], added["described"]) == (0, 15 if pruned else 9)
    assert not (pruned and list((store / "arrays").iterdir()))
    assert alone.items() <= contents(store).items()
    assert run(photos, client=object())["fitted"] == 0
    assert cosegd.open(store).status()["weak_reference"] == ["cat"]
    assert "--refit would now give: cat" in command("status", store).stdout

    refitted = run(photos, refit=True)
    assert (refitted["fitted"], refitted["solved"], refitted["changed"]) == (1, 9, 9)
    assert contents(store) == fresh(photos, recipe=Guided())
    assert cosegd.open(store).status()["weak_reference"] == []
    assert run(photos, refit=True, client=object())["fitted"] == 0


def test_moving_a_data_set_after_a_class_was_added_fits_nothing(run, photos, store):
    run(photos, prune=True)
    run(write_classes(photos, emu=range(40, 44)), prune=True)
    before = contents(store)
    summary = run(photos.rename(photos.with_name("moved")))
    assert (summary["described"], summary["fitted"], contents(store)) == (0, 0, before)


def test_its_images_outlive_pruning_and_their_source(run, photos, store, tmp_path):
    run(photos)
    upkeep.prune(store, superseded=True)
    shutil.rmtree(photos)
    summary = run(write_classes(tmp_path / "more", emu=range(40, 44)))
    assert (summary["described"], summary["notes"], len(references(store)["emu"])) == (4, [], 6)


def test_an_image_out_of_reach_is_left_out_and_counted(run, photos, store, tmp_path):
    run(photos, classes=["cat"], prune=True)
    shutil.rmtree(photos)
    summary = run(write_classes(tmp_path / "more", emu=range(40, 49)))
    assert summary["notes"] == ["Left out of the reference: 6 images out of reach"]
    assert (summary["done"], references(store)["emu"]) == (9, [])


def test_a_resumed_run_has_the_same_one(run_scripted, photos, store, script, tmp_path):
    run_scripted(photos, tmp_path / "undisturbed", Guided(fit_sample=9))
    script.plan("fit", 25, "raise", once=True)
    assert run_scripted(photos, store, Guided(script, fit_sample=9))["pending"] == 9
    write_classes(photos, cat=range(30, 45))
    run_scripted(photos, store, Guided(fit_sample=9))
    assert references(store)["dog"] == references(tmp_path / "undisturbed")["dog"]
    run_scripted(photos, store, Guided(fit_sample=9), refit=True)
    assert references(store)["dog"] != references(tmp_path / "undisturbed")["dog"]


def test_a_refused_file_takes_no_part(run, photos, store):
    for number in range(9):
        (photos / f"dog/bad{number}.png").write_bytes(bytes(number + 1))
    summary = run(photos)
    assert (summary["refused"], summary["notes"]) == (9, [])
    assert set() < set(references(store)["cat"]) <= set(range(20, 29))


def test_a_bug_on_one_of_its_images_fails_only_that_image_s_class(
    run_scripted, photos, store, script, tmp_path
):
    run_scripted(photos, tmp_path / "undisturbed", Guided())
    script.plan("describe", references(tmp_path / "undisturbed")["cat"][0], "raise")
    summary = run_scripted(photos, store, Guided(script))
    assert ([fault[:3] for fault in summary["faults"]], summary["done"]) == (["dog"], 9)
    assert summary["notes"] == ["Left out of the reference: 1 image on which describing fails"]
