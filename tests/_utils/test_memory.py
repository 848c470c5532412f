import psutil
import pytest

from cmote._utils import memory

MB = 10**6


def make_cgroup_v1_files(limit, used, cached):
    statistics = f"inactive_file 7\ntotal_inactive_file {cached - 5}\ntotal_active_file 5\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": statistics}


def make_cgroup_v2_files(limit, used, cached):
    return {"memory.max": limit, "memory.current": used, "memory.stat": f"inactive_file {cached - 5}\nactive_file 5\n"}


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    def mock_cgroups(process_cgroups, cgroups):
        monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "own")
        monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path / "all")
        if process_cgroups:
            (tmp_path / "own").write_text(process_cgroups)
        for cgroup, files in cgroups.items():
            (tmp_path / "all" / cgroup).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / "all" / cgroup / name).write_text(f"{content}\n".replace("\n\n", "\n"))

    return mock_cgroups


@pytest.mark.parametrize(
    ("process_cgroups", "cgroups"),
    [
        ("0::/\n", {"": make_cgroup_v2_files(300 * MB, 150 * MB, 50 * MB)}),
        (
            "0::/pod/job\n",
            {"pod": make_cgroup_v2_files(300 * MB, 150 * MB, 50 * MB), "pod/job": make_cgroup_v2_files("max", 9, 9)},
        ),
        ("4:memory:/job\n1:cpu:/\n0::/\n", {"memory/job": make_cgroup_v1_files(300 * MB, 150 * MB, 50 * MB)}),
        ("4:memory:/docker/unseen\n", {"memory": make_cgroup_v1_files(300 * MB, 150 * MB, 50 * MB)}),
    ],
)
def test_allocation_over_container_limit_is_rejected(mock_cgroups, process_cgroups, cgroups):
    mock_cgroups(process_cgroups, cgroups)
    memory.require_memory(200 * MB, "This", "Do less.")
    with pytest.raises(MemoryError, match=r"0\.2 GB is free\. Do less"):
        memory.require_memory(200 * MB + 1, "This", "Do less.")


@pytest.mark.parametrize(
    ("process_cgroups", "cgroups"),
    [
        ("", {}),
        ("0::/\n", {"": make_cgroup_v2_files("max", 9, 9)}),
        ("4:memory:/\n", {"memory": make_cgroup_v1_files(2**63 - 4096, 9, 9)}),
    ],
)
def test_machine_memory_applies_without_container_limit(mock_cgroups, process_cgroups, cgroups):
    mock_cgroups(process_cgroups, cgroups)
    assert memory.get_free_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.5)
