"""Checking that an allocation fits in memory before the work starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import psutil

_MAX_UNCHECKED_BYTES = 1 << 27
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which is empty in cgroup v2: the limit file, the usage file, and the prefix of the statistics' keys.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_memory(required_bytes: float, description: str, remedy: str) -> None:
    """Raise a MemoryError, which starts with `description` and ends with `remedy`, unless `required_bytes` are free."""
    if required_bytes > _MAX_UNCHECKED_BYTES and required_bytes > (free_bytes := get_free_memory()):
        raise MemoryError(
            f"{description} would take {required_bytes / 1e9:,.1f} GB of memory, and {free_bytes / 1e9:,.1f} GB is "
            f"free. {remedy}"
        )


def get_free_memory() -> int:
    """Return the bytes that this process can still allocate, on the machine and within its container."""
    return max(0, min([psutil.virtual_memory().available, *_iter_cgroup_free_bytes()]))


def _iter_cgroup_free_bytes() -> Iterator[int]:
    """Yield the free bytes of the process's cgroup and of each ancestor. A container may only see the root."""
    lines = _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controller]
        relative_path = Path(path.lstrip("/"))
        for cgroup in (_CGROUP_ROOT / controller / name for name in (relative_path, *relative_path.parents)):
            with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
                statistics = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
                # The page cache counts as usage, but is reclaimable.
                cached_bytes = sum(int(statistics.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
                yield int((cgroup / limit_file).read_text()) - int((cgroup / usage_file).read_text()) + cached_bytes
