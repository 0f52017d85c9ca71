"""`--keep-models` and `predict`."""

import pytest

import cosegd
from cosegd.engine.job import predict_job
from cosegd.engine.request import Request
from cosegd.errors import UsageError
from cosegd.store.index import Index
from cosegd.store.models import portable
from tests.engine.driving import contents
from tests.scripted import Guided, write_classes, write_image


def masks(store):
    return {key: value[0] for key, value in contents(store).items()}


@pytest.mark.parametrize("pruned", [False, True])
def test_keeping_models_changes_no_earlier_mask(run_scripted, photos, store, script, fresh, pruned):
    run_scripted(photos, store, Guided(), prune=pruned)
    for new in ([10, 11], [12]):
        before = masks(store)
        write_classes(photos, cat=new)
        script.reset()
        summary = run_scripted(photos, store, Guided(script), keep_models=True)
        assert (summary["fitted"], summary["changed"], summary["done"]) == (
            0,
            0,
            len(before) + len(new),
        )
        assert script.calls("describe") == script.calls("solve") == new
        assert before.items() < masks(store).items()
    kept = masks(store)
    run_scripted(photos, store, Guided(), keep_models=True, client=object())
    for number in (10, 11, 12):
        (photos / f"cat/0{number}.png").rename(photos / f"cat/{number}.png")
    (photos / "cat").rename(photos / "kitten")
    assert run_scripted(photos, store, Guided(), keep_models=True)["solved"] == 0
    assert sorted(masks(store).values()) == sorted(kept.values())

    summary = run_scripted(photos, store, Guided())
    assert (summary["fitted"], summary["changed"] > 0) == (1, True)
    kittens = {k: v for k, v in fresh(photos, recipe=Guided()).items() if k[0] == "kitten"}
    assert kittens.items() <= contents(store).items()


def test_a_new_class_is_fitted_and_a_limited_run_s_model_is_not_kept(run_scripted, photos, store):
    run_scripted(photos, store, Guided(), classes=["cat"])
    run_scripted(photos, store, Guided(), classes=["cat"], limit=2)
    before = masks(store)
    write_image(photos / "cat/new.png", 10)
    summary = run_scripted(photos, store, Guided(), keep_models=True)
    assert (summary["fitted"], summary["solved"]) == (1, 10)
    assert before.items() < masks(store).items()


def test_it_stops_before_any_work_where_there_is_no_model(run_scripted, photos, store):
    run_scripted(photos, store, classes=["dog"])
    with pytest.raises(UsageError, match="no model for these settings is stored for dog"):
        run_scripted(photos, store, Guided(), keep_models=True, client=object())
    assert len(cosegd.open(store).status()["runs"]) == 1
    with pytest.raises(UsageError, match="give one"):
        run_scripted(photos, store, keep_models=True, refit=True)


@pytest.fixture
def predict(run_scripted, client, photos, store, script, tmp_path):
    run_scripted(write_classes(photos, pet=[0, 1, 20, 21]), store, Guided())
    snapshots = cosegd.open(store).images().view.snapshots
    given = {each.label: portable(Index(store), each.model_id, None) for each in snapshots}

    def run(source, recipe=None, **options):
        request = Request(
            [source], tmp_path / "other", **{"client": client, "progress": False, **options}
        )
        return predict_job(request, lambda labels: recipe or Guided(script), given)

    return run


def test_predicting_the_same_images_gives_the_same_masks(predict, photos, store, tmp_path):
    assert predict(photos)["fitted"] == 0
    assert contents(tmp_path / "other") == contents(store)
    with pytest.raises(UsageError, match="other settings or weights"):
        predict(photos, Guided(reference=2))
    with pytest.raises(UsageError, match="no model for emu, only for cat, dog, pet"):
        predict(write_classes(photos, emu=[40]))


def test_unlabelled_images_are_described_once_for_all_classes(predict, script, tmp_path):
    def found():
        return {(r.label, r.path): r.confidence for r in cosegd.open(tmp_path / "other")}

    pile = write_classes(tmp_path / "pile", a=[9, 29], b=[70])
    (pile / "empty.png").touch()
    summary = predict(pile, unlabelled=True, prune=True)
    assert [summary[key] for key in ("done", "unmatched", "refused", "fitted")] == [4, 1, 1, 0]
    assert script.calls("describe") == [9, 29, 70]
    expected = {("cat", "a/009.png"): 1, ("dog", "a/029.png"): 1}
    expected |= {("pet", "a/009.png"): 0.5, ("pet", "a/029.png"): 0.5}
    assert found() == expected
    assert not list((tmp_path / "other/arrays").iterdir())
    assert predict(pile, unlabelled=True, client=object())["done"] == 4

    write_image(tmp_path / "later/8.png", 8)
    assert predict(tmp_path / "later", unlabelled=True)["described"] == 1
    assert found() == expected | {("cat", "8.png"): 1, ("pet", "8.png"): 0.5}
    status = cosegd.open(tmp_path / "other").status()
    assert ([each["label"] for each in status["classes"]], status["pending"]) == (
        ["cat", "dog", "pet"],
        0,
    )
