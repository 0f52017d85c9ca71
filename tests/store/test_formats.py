"""A store of each released format opens whole, and a job can go on with it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import groupby
from operator import itemgetter

import pytest
from click.testing import CliRunner

import cosegd
from cosegd.cli import verify
from cosegd.store.schema import FORMAT_VERSION
from cosegd.store.writer import open_writer
from tests.store.formats.make import FORMATS, everything, write


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, tmp_path):
    return shutil.copytree(FORMATS / str(request.param), tmp_path / "copy")


def written(released):
    """Format 1 showed the settings that covered most. Now each class shows its newest."""
    expected = json.loads((released / "expected.json").read_text())
    newest = {}
    for run in "2345":
        for label, images in groupby(expected[run]["images"], itemgetter("label")):
            newest[label] = list(images)
    expected["None"]["images"] = [image for label in sorted(newest) for image in newest[label]]
    return expected


def test_all_of_it_reads_as_it_was_written_and_nothing_is_written(released):
    store = released / "store"
    before = {file: file.read_bytes() for file in store.rglob("*") if file.is_file()}
    assert everything(store) == written(released)
    assert CliRunner().invoke(verify.command, [str(store)]).exit_code == 0
    assert {file: file.read_bytes() for file in store.rglob("*") if file.is_file()} == before


def test_migrating_changes_nothing_that_a_reader_sees(released):
    store = released / "store"
    open_before = cosegd.open(store)
    status, table = open_before.status(), open_before.table()
    with open_writer(store):
        pass
    assert version_of(store) == FORMAT_VERSION
    assert everything(store) == written(released)
    assert open_before.status() | {"disk": None} == status | {"disk": None}
    assert open_before.table().equals(table)
    assert str(cosegd.open(store, run=4)[0].settings) == "recipe semantic, preset fast"
    assert cosegd.open(store, run=5)[0].settings.arguments == "--recipe paper --parts 3"


def version_of(store):
    with closing(sqlite3.connect(store / "cosegd.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def structure(store):
    with closing(sqlite3.connect(store / "cosegd.sqlite")) as connection:

        def rows(pragma, name):
            return connection.execute(f"SELECT * FROM pragma_{pragma}(?)", [name]).fetchall()

        return {
            table: (
                {row[1:] for row in rows("table_info", table)},
                {row[2:] for row in rows("foreign_key_list", table)},
                {
                    (i[2], *(c[2] for c in rows("index_info", i[1])))
                    for i in rows("index_list", table)
                },
                [word in sql for word in ("AUTOINCREMENT", "WITHOUT ROWID")],
            )
            for table, sql in connection.execute(
                "SELECT name, sql FROM sqlite_master WHERE type = 'table'"
            )
        }


def test_a_migrated_index_has_the_structure_of_a_new_one(released, tmp_path):
    with open_writer(released / "store"), open_writer(tmp_path / "new", create=True):
        assert structure(released / "store") == structure(tmp_path / "new")


KILL_AT_EACH_STATEMENT = """
import itertools, os, shutil, sys
from sqlalchemy import Engine, event
from cosegd.store.writer import open_writer

for fatal in itertools.count(1):
    store = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{fatal}", ignore=lambda *_: ["arrays"])
    if not os.fork():
        statements = itertools.count(1)

        @event.listens_for(Engine, "after_cursor_execute")
        def die(connection, cursor, statement, *rest):
            if statement.startswith(("ALTER", "UPDATE", "CREATE", "INSERT")) or "n =" in statement:
                cursor.connection.execute("PRAGMA cache_size = 1")  # so pages reach the file
                if "TEMP" not in statement and next(statements) == fatal:
                    os.kill(os.getpid(), 9)

        with open_writer(store):
            os._exit(0)
    if os.wait()[1] == 0:
        break
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_kill_during_migration_leaves_the_old_store(tmp_path):
    original = FORMATS / "1/store"
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_STATEMENT, original, tmp_path], check=True)
    *killed, whole = sorted(tmp_path.iterdir(), key=lambda store: int(store.name))
    assert len(killed) > 20
    assert version_of(whole) == FORMAT_VERSION
    for store in killed:
        assert (len(cosegd.open(store)), version_of(store)) == (6, 1)
        assert structure(store) == structure(
            shutil.copytree(original, tmp_path / "original", dirs_exist_ok=True)
        )
    with open_writer(killed[-1]):
        assert structure(killed[-1]) == structure(whole)


def test_a_store_of_format_1_has_no_models_to_keep(tmp_path, run_scripted):
    released = shutil.copytree(FORMATS / "1", tmp_path / "copy")
    with pytest.raises(cosegd.CosegdError, match="no model for these settings"):
        run_scripted(released / "photos", released / "store", keep_models=True, client=object())
    assert everything(released / "store") == written(released)


@pytest.mark.parametrize("run", [4, 5], ids=["semantic", "paper"])
def test_its_steps_can_be_rebuilt(released, run):
    (result,) = cosegd.open(released / "store", run=run)
    assert len(result.descriptors) == result.affinity.shape[0] == result.hierarchy.starts[-1]


def test_a_job_reuses_it(released, run_scripted):
    summary = run_scripted(released / "photos", released / "store")
    # Only the image that a pruned class has to itself may be described again.
    assert (summary["done"], summary["refused"], summary["described"] <= 1) == (6, 1, True)


def test_the_next_sample_can_be_written(tmp_path):
    write(tmp_path / "next")
    assert everything(tmp_path / "next/store") == written(tmp_path / "next")
    assert [each.corrected for each in cosegd.open(tmp_path / "next/store").images("cat")] == [
        True,
        False,
        False,
    ]
