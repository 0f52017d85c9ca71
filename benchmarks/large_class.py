"""One very large class on the real engine, with stand-in descriptors of the real length.

python -m benchmarks.large_class [--sizes 10000,100000]
"""

import argparse
import json
import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import measure
from benchmarks.stand_in import SUMMARY_LENGTH, StandIn, write_noise
from cosegd.methods.common.grouping import balanced_groups


def _grouping_seconds(size: int) -> float:
    vectors = np.random.default_rng(0).standard_normal((size, SUMMARY_LENGTH), np.float32)
    with threadpool_limits(1):
        started = time.process_time()
        balanced_groups(vectors, StandIn.group_size)
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="10000,100000")
    for size in map(int, parser.parse_args().sizes.split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            images, store = Path(scratch, "images"), Path(scratch, "store")
            write_noise(images, 1, size)
            command = [sys.executable, "-m", "benchmarks.stand_in", "run", images, "--store", store]
            cost = measure([*command, "--workers", 1])
        grouping = _grouping_seconds(size)
        report = {
            "images": size,
            "job_milliseconds_an_image": round(1e3 * cost.cpu["all"] / size, 2),
            "peak_mb": {role: round(peak) for role, peak in cost.peak_mb.items()},
            "grouping_seconds": round(grouping, 2),
            "microseconds_over_n_log2_n": round(1e6 * grouping / size / math.log2(size), 2),
        }
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
