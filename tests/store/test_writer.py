import shutil
import sqlite3

import pytest

import cosegd
from cosegd.cli._filters import named_classes
from cosegd.errors import CosegdError, UsageError
from cosegd.store import schema, upkeep
from cosegd.store.writer import open_writer
from tests.engine.driving import contents
from tests.scripted import Scripted, write_classes


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", cat=range(4))


def test_a_folder_that_is_no_store_is_left_untouched(run_scripted, photos):
    before = sorted(photos.rglob("*"))
    with pytest.raises(UsageError, match="is not a cosegd store"):
        run_scripted(photos, photos)
    assert sorted(photos.rglob("*")) == before


def test_an_unwritable_store_is_named(run_scripted, photos):
    with pytest.raises(CosegdError, match="cannot write to the store"):
        run_scripted(photos, photos / "cat/000.png/store")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("nowhere", {}, "nowhere"),
        ("empty", {}, "no images in"),
        ("photos", {"classes": ["cats"]}, "cats"),
    ],
)
def test_a_wrong_call_leaves_no_store(run_scripted, photos, tmp_path, source, options, message):
    (tmp_path / "empty/class").mkdir(parents=True)
    with pytest.raises(UsageError, match=message):
        run_scripted(tmp_path / source, tmp_path / "store", **options)
    assert not (tmp_path / "store").exists()


def test_a_newer_format_is_refused(run_scripted, photos, tmp_path):
    store = tmp_path / "store"
    run_scripted(photos, store)
    with sqlite3.connect(store / "cosegd.sqlite") as connection:
        connection.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION + 1}")
    for attempt in (lambda: cosegd.open(store), lambda: run_scripted(photos, store)):
        with pytest.raises(CosegdError, match="upgrade cosegd"):
            attempt()


def test_a_failed_transaction_leaves_nothing(tmp_path):
    with open_writer(tmp_path / "store", create=True) as writer:
        with pytest.raises(KeyError), writer.transaction():
            writer.add(schema.classes, label="cat")
            raise KeyError
        writer.add(schema.classes, label="dog")
        assert [row.label for row in writer.index.rows(schema.classes.select())] == ["dog"]


def test_only_a_store_itself_deletes_its_arrays_at_a_url(run_scripted, photos, tmp_path):
    url, first = f"file://{tmp_path}/bucket", tmp_path / "first"
    run_scripted(photos, first, arrays=url)
    originals = set((tmp_path / "bucket").rglob("*.zip"))
    assert originals
    assert not list(first.rglob("*.zip"))

    run_scripted(photos, tmp_path / "second", arrays=url, prune=True)
    copy = shutil.copytree(first, tmp_path / "copy")
    assert run_scripted(photos, copy, Scripted(group_size=2), prune=True)["described"] == 0
    upkeep.forget(copy, named_classes(copy, ["cat"]).values())
    assert set((tmp_path / "bucket").rglob("*.zip")) == originals

    moved = first.rename(tmp_path / "moved")
    upkeep.prune(moved)
    assert not list((tmp_path / "bucket").rglob("*.zip"))
    assert len(contents(moved)) == 4


def test_credentials_in_the_arrays_url_are_refused_unseen(run_scripted, photos, tmp_path):
    with pytest.raises(UsageError) as refusal:
        run_scripted(photos, tmp_path / "store", arrays="s3://key:hunter2@bucket/arrays")
    assert "hunter2" not in str(refusal.value)
