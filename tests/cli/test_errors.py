"""What goes wrong before a job starts gets one clear line, and the right exit status."""

import sys

import pytest

from cosegd import cli
from cosegd.methods import registry
from tests.scripted import Scripted, write_classes


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    write_classes(tmp_path / "photos", cat=range(2))
    (tmp_path / "empty/cat").mkdir(parents=True)
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["cosegd", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, capsys.readouterr().err

    return call


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("run nowhere --store s", 2, "nowhere does not exist"),
        ("run empty --store s", 2, "no images in"),
        ("run photos --store s --classes cats", 2, "near it: cat"),
        ("run photos --store file/s", 1, "cannot write to the store"),
        ("run photos --store photos", 2, "not a cosegd store"),
        ("run photos --store s --weights empty", 1, "empty"),
        ("run photos --store s --limit 0", 2, "limit must be above 0"),
        ("run photos --store s --group-size 0", 2, "group size"),
        ("run photos --store s --parts 3", 2, "--parts does not apply"),
        ("run photos --store s --workers 2 --scheduler 127.0.0.1:1", 2, "only one of"),
        ("run photos", 2, "--store"),
        ("status photos", 2, "not a cosegd store"),
        ("export nowhere --out o", 2, "does not exist"),
        ("verify photos", 2, "not a cosegd store"),
        ("prune nowhere", 2, "does not exist"),
    ],
)
def test_one_line_and_no_store(call, tmp_path, line, status, cause):
    code, printed = call(line)
    assert code == status
    assert printed.startswith("cosegd: ")
    assert cause in printed
    assert printed.count("\n") == 1
    assert not (tmp_path / "s").exists()


def test_a_scheduler_beyond_loopback_needs_tls(call, monkeypatch):
    monkeypatch.setattr(registry, "build", lambda *_: Scripted())
    monkeypatch.setattr("cosegd.engine.cluster.Client", lambda *_, **__: pytest.fail("connected"))
    code, printed = call("run photos --store s --scheduler tcp://scheduler.invalid:8786")
    assert (code, "--tls" in printed) == (2, True)


def test_refusals_decide_the_status(call, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "build", lambda *_: Scripted())
    write_classes(tmp_path / "photos", dog=[3])
    (tmp_path / "photos/dog/003.png").write_bytes(b"")
    code, printed = call("run photos --store s --workers 1")
    assert (code, "Refused dog/003.png: the file is empty" in printed) == (0, True)
    assert call("run photos --store s --strict")[0] == 1
    code, printed = call("run photos --store s --classes dog")
    assert (code, "no image could be done" in printed) == (1, True)
