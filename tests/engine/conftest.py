import pytest

from tests.engine.driving import contents
from tests.scripted import write_classes


@pytest.fixture
def photos(tmp_path):
    return write_classes(tmp_path / "photos", cat=range(9), dog=range(20, 29))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def fresh(run_scripted, tmp_path_factory):
    """What an undisturbed first run over these sources gives."""

    def run(sources, **options):
        store = tmp_path_factory.mktemp("fresh")
        run_scripted(sources, store, **options)
        return contents(store)

    return run
