import re
import runpy
import shlex

import dask
import pytest
import yaml
from distributed.cli.dask_worker import main as worker_command

from cosegd.engine.certificates import FILES, write_certificates
from cosegd.errors import UsageError
from tests.engine.driving import REPOSITORY

DEPLOY = REPOSITORY / "deploy"


def test_certificates_are_private_and_never_replaced(tmp_path):
    folder = tmp_path / "tls"
    write_certificates(folder)
    assert sorted(file.name for file in folder.iterdir()) == list(FILES)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    key = (folder / "key.pem").read_bytes()
    (folder / "ca.pem").unlink()
    with pytest.raises(UsageError, match="exists"):
        write_certificates(folder)
    assert (folder / "key.pem").read_bytes() == key
    assert not (folder / "ca.pem").exists()


def test_compose_publishes_only_the_dashboard_and_only_on_loopback():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    assert [port for each in services for port in each.get("ports", ())] == ["127.0.0.1:8787:8787"]


def test_slurm_workers_use_tls_and_keep_their_pages_on_loopback(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # the job makes its folder of logs
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    driver = runpy.run_path(str(DEPLOY / "slurm.py"))
    given = driver["parse"](["--cores", "3", "--", "train", "--store", "masks"])
    assert given.run == ["train", "--store", "masks"]
    options = driver["cluster_options"](given, "tls")
    assert options.pop("scheduler_options") == {"dashboard_address": "127.0.0.1:8787"}

    job_class = options.pop("job_cls")
    script = job_class("tls://127.0.0.1:1", name="0", **options).job_script()
    assert re.search(r"^#SBATCH --cpus-per-task=3$", script, re.MULTILINE)
    words = shlex.split(script.strip().splitlines()[-1])[3:]
    parsed = worker_command.make_parser(worker_command.context_class(worker_command))
    flags = parsed.parse_args(words)[0]
    assert (flags["n_workers"], flags["nthreads"], flags["memory_limit"]) == ("3", "1", "0")
    assert (flags["tls_ca_file"], flags["tls_key"]) == ("tls/ca.pem", "tls/key.pem")
    assert flags["dashboard_address"] == "127.0.0.1:0"


def test_every_dask_setting_is_one_that_dask_has():
    def keys(tree, prefix=""):
        for name, value in tree.items():
            inner = isinstance(value, dict) and "environ" not in name
            yield from keys(value, f"{prefix}{name}.") if inner else [prefix + name]

    from_file = yaml.safe_load((DEPLOY / "dask.yaml").read_text())
    variables = runpy.run_path(str(DEPLOY / "slurm.py"))["DASK_SETTINGS"]
    named = {key.replace("_", "-") for key in keys(dask.config.collect_env(variables))}
    assert named == set(keys(from_file))
    assert named <= set(keys(dask.config.merge(*dask.config.defaults)))
