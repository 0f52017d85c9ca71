import io
import multiprocessing
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cosegd
from cosegd.errors import CosegdError, SourceError, UsageError
from cosegd.results import paging, selection
from cosegd.store.schema import classes
from cosegd.store.writer import open_writer
from tests.results.stores import Photo, add_run, block


def names(images):
    return [f"{result.label}/{result.path}" for result in images]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "cat/a.jpg cat/b.jpg cat/deep/c.jpg dog/a.jpg dog/none.jpg"),
        ({"label": "dog"}, "dog/a.jpg dog/none.jpg"),
        ({"label": ["dog", "cat"], "path": "a.jpg"}, "cat/a.jpg dog/a.jpg"),
        ({"label": []}, ""),
        ({"path": "a.jpg' OR '1'='1"}, ""),
        ({"glob": "deep/*"}, "cat/deep/c.jpg"),
        ({"glob": "[!an]*.jpg"}, "cat/b.jpg cat/deep/c.jpg"),
        ({"min_confidence": 0.7}, "cat/a.jpg dog/a.jpg"),
        ({"min_confidence": np.float32(0.15), "max_confidence": 0.4}, "cat/b.jpg dog/none.jpg"),
        ({"present": False}, "cat/deep/c.jpg"),
        ({"min_area": 216}, "cat/b.jpg dog/a.jpg"),
        ({"min_area": 0.25, "max_area": 0.26}, "cat/a.jpg"),
        ({"min_area": 1.0}, "dog/a.jpg"),
        ({"max_area": 1}, "cat/deep/c.jpg dog/none.jpg"),
        ({"group": np.int64(1)}, "cat/b.jpg cat/deep/c.jpg"),
    ],
)
def test_filters(store, filters, expected):
    images = cosegd.open(store).images(**filters)
    assert names(images) == expected.split()
    assert [names([images[n]])[0] for n in range(len(images))] == expected.split()
    table = images.table()
    assert list(table.label + "/" + table.path) == expected.split()


def test_wrong_queries_say_what_is_wrong(store):
    results = cosegd.open(store)
    with pytest.raises(UsageError, match="unknown class 'Cats': did you mean 'cat'"):
        results.images("Cats")
    with pytest.raises(UsageError, match="between 0 and 1"):
        results.images(min_confidence=50)
    with pytest.raises(TypeError, match="unknown filter 'confidence'"):
        results.images(confidence=0.5)
    with pytest.raises(UsageError, match="was refused: the file is empty"):
        results.image("cat", "cut.jpg")
    with pytest.raises(UsageError, match="no image cat/z"):
        results.image("cat", "z.jpg")
    with pytest.raises(UsageError, match="no run 7"):
        cosegd.open(store, run=7)
    assert results.refused() == [("cat", "cut.jpg", "the file is empty")]


def test_what_a_result_gives(store):
    result = cosegd.open(store).image("cat", "b.jpg")
    mask = block(0, 0, 4, 4) | block(10, 10, 30, 20)
    assert result.mask.dtype == bool
    assert np.array_equal(result.mask, mask)
    assert (result.box, result.area, result.confidence) == ((0, 0, 30, 20), 216, 0.4)
    assert [c[:2] for c in result.components] == [((10, 10, 30, 20), 200), ((0, 0, 4, 4), 16)]
    assert (result.cutout[mask] == (200, 30, 30, 255)).all()
    assert not result.cutout[~mask].any()
    assert np.array_equal(result.overlay[mask], result.image[mask])
    assert (result.overlay[~mask] != result.image[~mask]).any(axis=1).all()
    assert Image.open(io.BytesIO(result._repr_png_())).size == (32, 24)
    assert names(result.group_members) == ["cat/b.jpg", "cat/deep/c.jpg"]
    with pytest.raises(UsageError, match="--parts"):
        _ = result.parts


def test_an_absent_image_is_empty_but_keeps_its_guess(store):
    results = cosegd.open(store)
    result = results.image("cat", "deep/c.jpg")
    assert (result.mask.any(), result.box, result.area, result.components) == (False, None, 0, [])
    assert np.array_equal(result.guess, block(1, 1, 3, 3))
    row = results.table(present=False).iloc[0]
    assert (row.area, row.x0 is pd.NA) == (0, True)


def test_the_table_agrees_with_the_results(store):
    results = cosegd.open(store)
    table = results.table()
    for row, result in zip(table.itertuples(), results, strict=True):
        for name in table.columns.difference(["x0", "y0", "x1", "y1", "words", "instances"]):
            assert getattr(row, name) == getattr(result, name)
        assert row.instances == len(result.instances)
        assert result.box is None or (row.x0, row.y0, row.x1, row.y1) == result.box
    assert results.table(path="none").dtypes.equals(table.dtypes)


def test_masks_need_only_the_index(store, tmp_path):
    shutil.rmtree(tmp_path / "photos")
    (tmp_path / "moved").mkdir()
    shutil.copy(store / "cosegd.sqlite", tmp_path / "moved")
    result = cosegd.open(tmp_path / "moved")[0]
    assert result.mask.sum() == 192
    assert result._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(SourceError, match=r"cat/a\.jpg cannot be read"):
        _ = result.image


def test_an_edited_image_is_never_shown_with_the_old_mask(store, tmp_path):
    (tmp_path / "photos/cat/a.jpg").write_bytes(Photo(block(0, 0, 9, 9)).encoded())
    with pytest.raises(SourceError, match="has changed"):
        _ = cosegd.open(store)[0].overlay


def test_the_default_view_is_each_class_s_newest(tmp_path):
    store = tmp_path / "store"

    def both(confidence):
        return {label: {"a.jpg": Photo(confidence=confidence)} for label in ("cat", "dog")}

    def seen(**options):
        return [result.confidence for result in cosegd.open(store, **options)]

    first = add_run(store, both(0.1))
    trial = add_run(store, {"cat": both(0.2)["cat"]}, recipe="other")
    assert (seen(), seen(run=trial)) == ([0.2, 0.1], [0.2])
    with pytest.raises(UsageError, match="'dog' has no results here"):
        cosegd.open(store).images("dog", run=trial)
    add_run(store, {"dog": both(0.3)["dog"]}, recipe="other")
    assert seen() == [0.2, 0.3]
    add_run(store, {"cat": both(0.4)["cat"]})
    assert (seen(), seen(run=first)) == ([0.4, 0.3], [0.1, 0.1])


def test_regions_are_the_default_only_where_there_are_no_masks(tmp_path):
    store, labels = tmp_path / "store", np.arange(12, dtype=np.uint16).reshape(3, 4) * 100
    photo = Photo(None, None, maps={"k10": labels, "k0": (labels > 500).astype(np.uint8)})
    add_run(store, {"x": {"a.jpg": photo, "b.jpg": photo}}, recipe="segment", kind="regions")
    result = cosegd.open(store)[0]
    assert (result.ks, result.regions("auto").max()) == ([0, 10], 1)
    assert np.array_equal(result.regions(10), labels)
    with pytest.raises(UsageError, match="choose k from 'auto', 10"):
        result.regions()
    add_run(store, {"cat": {"a.jpg": Photo()}})
    assert (cosegd.open(store).labels, cosegd.open(store, kind="regions").labels) == (
        ["cat"],
        ["x"],
    )


def test_a_selection_does_not_move_while_a_job_adds_results(store):
    results = cosegd.open(store)
    before = results.images()
    walk = iter(before)
    next(walk)
    add_run(store, {"ant": {"a.jpg": Photo()}, "dog": {"new.jpg": Photo()}})  # not blocked either
    assert names(walk)[-1] == names([before[-1]])[0] == "dog/none.jpg"
    assert names(results.images(min_area=1))[::3] == ["ant/a.jpg", "dog/new.jpg"]


def test_a_forgotten_class_is_an_error_not_a_shorter_selection(store, command):
    images = cosegd.open(store).images()
    dog = images[3]
    assert command("forget", store, "--classes", "dog").returncode == 0
    with pytest.raises(CosegdError, match="'dog' has been forgotten"):
        list(images)
    with pytest.raises(CosegdError, match="no longer in the store"):
        _ = dog.mask


@pytest.fixture(scope="module")
def long_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("long") / "store"
    sizes = {"a": 23, "b": 1, "c": 10}
    photos = {
        label: {f"{n:02}\udcff.jpg": Photo(confidence=n % 3 / 2) for n in range(size)}
        for label, size in sizes.items()
    }
    add_run(store, photos)
    return store, [(k, path, p.confidence) for k in photos for path, p in photos[k].items()]


@given(st.slices(34), st.slices(12), st.sampled_from([None, 0.5, 1.0]))
def test_slices_behave_as_a_lists_do(long_store, first, second, least):
    store, everything = long_store
    expected = [row for row in everything if row[2] >= (least or 0)][first][second]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paging, "PAGE", 5)
        patch.setattr(selection, "_BOOKMARK", 4)
        images = cosegd.open(store).images(min_confidence=least)[first][second]
        assert [(r.label, r.path, r.confidence) for r in images] == expected
        assert [images[-n - 1].path for n in range(len(images))] == [r[1] for r in expected[::-1]]
        assert list(images.table().path) == [row[1] for row in expected]
        with pytest.raises(IndexError):
            images[len(expected)]


def send_areas(images, pipe):
    pipe.send([(images[n], int(images[n].mask.sum())) for n in range(len(images))])


@pytest.mark.parametrize("method", {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
def test_results_survive_forking_and_pickling(store, method):
    results = cosegd.open(store)
    expected = [(results[n], results[n].area) for n in range(5)]
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    worker = context.Process(target=send_areas, args=(results, theirs))
    worker.start()
    theirs.close()
    assert ours.recv() == expected
    worker.join()
    assert (
        names(pickle.loads(pickle.dumps(results.images(min_area=1)[1:]))) == names(results)[1:4:2]
    )


def test_reading_imports_nothing_heavy(store, tmp_path):
    code = """if True:
        import sys, cosegd
        from cosegd.cli import cosegd as command
        for arguments in (["status", sys.argv[1]], ["export", "--help"], ["evaluate", "--help"]):
            command.main(arguments, standalone_mode=False)
        assert "numpy" not in sys.modules
        results = cosegd.open(sys.argv[1])
        results[0].overlay, results.table(), results.export(sys.argv[2])
        assert not {"dask", "distributed", "onnxruntime", "zarr"} & set(sys.modules)
    """
    done = subprocess.run(
        [sys.executable, "-c", code, store, tmp_path / "out"], capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_lists_of_paths_globs_and_hashes(store, command):
    results = cosegd.open(store)
    assert names(results.images(path=["b.jpg", "none.jpg", "z"])) == ["cat/b.jpg", "dog/none.jpg"]
    assert names(results.images(glob=["deep/*", "n*"])) == ["cat/deep/c.jpg", "dog/none.jpg"]
    assert names(results.images(hash=results[1].hash)) == ["cat/b.jpg"]
    assert names(results.images(path=[])) == []
    many = [f"{n}.jpg" for n in range(40_000)]
    assert names(results.images("cat", path=[*many, "a.jpg"])) == ["cat/a.jpg"]
    out = store.with_name("out")
    assert (
        command("export", store, "--out", out, "--path", "b.jpg", "--path", "none.jpg").returncode
        == 0
    )
    assert sorted(file.name for file in out.glob("*/*.png")) == ["b.png", "none.png"]


def test_a_synset_is_named_by_its_words_everywhere(tmp_path, command):
    store = tmp_path / "store"
    add_run(store, {label: {"a.jpg": Photo()} for label in ("n02787622", "crib, cot", "crib")})
    with open_writer(store) as writer:
        writer.execute(classes.update().filter_by(label="n02787622").values(words="banjo"))
    results = cosegd.open(store)
    assert names(results.images(label="banjo")) == ["n02787622/a.jpg"]
    assert names(results.images().filter("banjo")) == ["n02787622/a.jpg"]
    assert list(results.table("banjo").words) == ["banjo"]
    assert command("forget", store, "--classes", "crib, cot").returncode == 0
    assert results.labels == ["crib", "n02787622"]


@given(st.slices(34), st.booleans(), st.slices(20), st.sampled_from([0.0, 0.5]))
def test_sorting_slicing_and_filtering_chain_as_on_a_list(
    long_store, first, descending, second, least
):
    store, everything = long_store
    expected = sorted(everything[first], key=lambda row: row[2], reverse=descending)[second]
    expected = [row for row in expected if row[2] >= least and row[0] != "b"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paging, "PAGE", 5)
        images = cosegd.open(store).images()[first].sort("confidence", descending=descending)
        images = pickle.loads(pickle.dumps(images[second].filter(["a", "c"], min_confidence=least)))
        assert [(r.label, r.path, r.confidence) for r in images] == expected
        assert [images[n].path for n in range(len(images))] == [row[1] for row in expected]
        assert [(r.label, r.path, r.confidence) for r in images.in_class_order()] == sorted(
            expected
        )


def test_chained_filters_all_hold(store):
    images = cosegd.open(store).images(glob="*.jpg", min_confidence=0.4)
    assert names(images.filter(min_confidence=0.1).filter(glob="[ab]*", max_area=300)) == [
        "cat/a.jpg",
        "cat/b.jpg",
    ]
    with pytest.raises(UsageError, match="unknown column 'size'"):
        images.sort("size")


def test_a_subset_chosen_in_pandas_is_exported(store, tmp_path):
    results = cosegd.open(store)
    table = results.table()
    chosen = results.subset(table.loc[table.groupby("label").area.idxmax()[::-1]])
    assert names(chosen) == ["dog/a.jpg", "cat/b.jpg"]
    chosen.export(tmp_path / "out")
    written = [
        file.relative_to(tmp_path / "out").as_posix() for file in tmp_path.glob("out/*/*.png")
    ]
    assert sorted(written) == ["cat/b.png", "dog/a.png"]
    with pytest.raises(UsageError, match=r"cat/z\.jpg is not among"):
        results.subset(pd.DataFrame({"label": ["cat"], "path": ["z.jpg"]}))


def test_instances_are_the_refiner_s_or_else_the_pieces(tmp_path):
    shape = 100, 100
    pieces = block(0, 0, 20, 20, shape) | block(50, 50, 90, 90, shape)
    touching = block(0, 0, 9, 9, shape) + 2 * block(9, 0, 30, 9, shape).astype(np.uint8)
    photos = {
        "pieces": Photo(pieces | block(30, 0, 32, 2, shape), 0.8),
        "refined": Photo(instances=touching, scores=[0.9, 0.3]),
    }
    add_run(tmp_path / "store", {"cat": photos})
    unrefined, refined = cosegd.open(tmp_path / "store")
    assert [(i.box, i.area, i.score) for i in unrefined.instances] == [
        ((50, 50, 90, 90), 1600, 0.8),
        ((0, 0, 20, 20), 400, 0.4),
    ]
    assert np.array_equal(sum(i.mask for i in unrefined.instances), pieces)
    assert [(i.box, i.score) for i in refined.instances] == [
        ((0, 0, 9, 9), 0.9),
        ((9, 0, 30, 9), 0.3),
    ]
    assert np.array_equal(sum(i.mask for i in refined.instances), refined.mask)
