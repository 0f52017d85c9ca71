import subprocess
import sys

import pytest

from cosegd import cli
from tests.results.stores import add_run, pets


@pytest.fixture
def store(tmp_path):
    add_run(tmp_path / "store", pets(), source=tmp_path / "photos")
    return tmp_path / "store"


@pytest.fixture
def command(monkeypatch, capsys):
    """The `cosegd` command, in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cosegd", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return subprocess.CompletedProcess(arguments, exit.value.code or 0, *capsys.readouterr())

    return run
