"""Compiling, and the cache that processes share."""

import subprocess
import sys

KERNELS = """
import sys
from cosegd.methods.common.compiled import compiled

@compiled()
def step(): return {step}

@compiled()
def next_after(value): return value + step()

assert "numba" not in sys.modules
print(next_after(1), sum(next_after._dispatcher.stats.cache_hits.values()))
"""


def at_once(script, processes):
    started = [
        subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True)
        for _ in range(processes)
    ]
    return [process.communicate()[0].split() for process in started]


def test_processes_that_compile_at_once_leave_a_cache_that_follows_the_source(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(KERNELS.format(step=1))
    assert [value for value, _ in at_once(script, 3)] == ["2"] * 3
    assert at_once(script, 1) == [["2", "1"]]
    script.write_text(KERNELS.format(step=2))
    assert at_once(script, 1) == [["3", "0"]]
