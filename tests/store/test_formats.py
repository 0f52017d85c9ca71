"""A store of each released format opens whole, and a job can go on with it."""

import json
import shutil

import pytest
from click.testing import CliRunner

import cosegd
from cosegd.cli import verify
from cosegd.store.schema import FORMAT_VERSION
from tests.store.formats.make import FORMATS, everything


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, tmp_path):
    return shutil.copytree(FORMATS / str(request.param), tmp_path / "copy")


def test_all_of_it_reads_as_it_was_written(released):
    assert everything(released / "store") == json.loads((released / "expected.json").read_text())
    assert CliRunner().invoke(verify.command, [str(released / "store")]).exit_code == 0


@pytest.mark.parametrize("run", [4, 5], ids=["semantic", "paper"])
def test_its_steps_can_be_rebuilt(released, run):
    (result,) = cosegd.open(released / "store", run=run)
    assert len(result.descriptors) == result.affinity.shape[0] == result.hierarchy.starts[-1]


def test_a_job_reuses_it(released, run_scripted):
    summary = run_scripted(released / "photos", released / "store")
    assert [summary[key] for key in ("done", "refused", "described", "solved")] == [6, 1, 0, 0]
