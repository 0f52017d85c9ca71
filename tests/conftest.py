import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import cosegd  # noqa: F401  (turns telemetry off before any test imports onnxruntime)
from cosegd import cli
from tests.results.stores import add_run, pets
from tests.scripted import Script, Scripted

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of benchmark data and tools that may lie beside the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no benchmark data beside the repository")
    return folder


@pytest.fixture(scope="session")
def client():
    """One real local cluster of two worker processes, started as a job starts its own."""
    from cosegd.engine.cluster import connect
    from cosegd.engine.request import Request

    with connect(Request(["unused"], "unused", workers=2), images=2) as connected:
        yield connected


@pytest.fixture
def script(tmp_path_factory):
    return Script(tmp_path_factory.mktemp("script"))


@pytest.fixture(scope="session")
def run_scripted(client):
    """Run the engine on that cluster with the cheap recipe, and return the summary."""
    from cosegd.engine.job import run_job
    from cosegd.engine.request import Request

    def run(sources, store, recipe=None, **options):
        sources = sources if isinstance(sources, list) else [sources]
        request = Request(sources, store, **{"client": client, "progress": False, **options})
        return run_job(request, lambda: recipe or Scripted())

    return run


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
