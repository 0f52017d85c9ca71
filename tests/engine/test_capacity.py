import pytest

from cosegd.engine import capacity

V2 = {
    "proc/self/cgroup": "0::/system.slice/job.service\n",
    "sys/fs/cgroup/system.slice/job.service/memory.max": "max\n",
    "sys/fs/cgroup/system.slice/memory.max": "6000000000\n",
    "sys/fs/cgroup/system.slice/job.service/cpu.max": "550000 100000\n",
    "sys/fs/cgroup/cpu.max": "max 100000\n",
}
V1 = {
    "proc/self/cgroup": "5:memory:/slurm/job_1\n3:cpu,cpuacct:/slurm/job_1\n1:name=systemd:/\n",
    "sys/fs/cgroup/memory/slurm/job_1/memory.limit_in_bytes": "6000000000\n",
    "sys/fs/cgroup/cpu,cpuacct/slurm/job_1/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu,cpuacct/slurm/job_1/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_quota_us": "600000\n",
    "sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize(
    ("files", "expected"), [(V2, (6, 3, 2)), (V1, (6, 3, 2)), ({}, (16, 16, 16))]
)
def test_the_limits_of_our_own_cgroup_count(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(capacity, "CPU_COUNT", 16)
    monkeypatch.setattr(capacity, "MEMORY_LIMIT", 64e9)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    workers = (capacity.default_workers(size, tmp_path) for size in (0, 2.5e9))
    assert (capacity.cores(tmp_path), *workers) == expected
