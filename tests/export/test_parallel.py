import os
import subprocess
import sys
from itertools import count, islice

import psutil
import pytest

from cosegd.errors import CosegdError
from cosegd.export import parallel
from cosegd.export.parallel import spread


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(parallel, "ALONE_SECONDS", 0)
    monkeypatch.setattr(parallel.Workers, "_are_ready", lambda self: True)


def test_results_come_in_order_from_several_processes_that_then_end():
    endless = spread(lambda n: (n, os.getpid()), count(), workers=3)
    numbers, processes = zip(*islice(endless, 2000), strict=True)
    endless.close()
    assert numbers == tuple(range(2000))
    others = set(processes) - {os.getpid()}
    assert others and not any(map(psutil.pid_exists, others))


def test_an_error_or_a_death_in_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(spread(lambda n: 1 / n, [1, 0], workers=2))
    with pytest.raises(CosegdError, match="worker process died"):
        list(spread(lambda n: n or os._exit(9), [1, 0], workers=2))


def test_work_that_ends_before_a_worker_has_started_never_waits_for_it(monkeypatch):
    monkeypatch.setattr(parallel.Workers, "_are_ready", lambda self: False)
    assert list(spread(lambda n: os.getpid(), range(3), workers=2)) == [os.getpid()] * 3


def test_no_worker_outlives_a_killed_parent():
    code = """if True:
        import itertools, os
        from cosegd.export import parallel
        parallel.ALONE_SECONDS = 0
        for pid, _ in parallel.spread(lambda n: (os.getpid(), bytes(10**5)), itertools.count(), 2):
            if pid != os.getpid():
                os._exit(9)
    """
    # The workers hold the pipes open, so this returns only once they have all ended.
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 9
