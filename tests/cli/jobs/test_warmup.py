import subprocess
import sys
from pathlib import Path

FIND_UNUSED_KERNELS = """
import importlib, pathlib
import cmote
from cmote.cli.jobs.warmup import WORKLOADS, run_workload
from tests.kernels import get_loaded_kernels

for workload in WORKLOADS:
    run_workload(workload)
package_directory = pathlib.Path(cmote.__file__).parent
for path in package_directory.rglob("*.py"):
    if "@jit" in path.read_text(encoding="utf-8"):
        importlib.import_module(".".join(path.relative_to(package_directory.parent).with_suffix("").parts))
kernels = get_loaded_kernels()
assert kernels
print([name for name, kernel in kernels.items() if not kernel.signatures])
"""


def test_workloads_call_every_kernel():
    command = [sys.executable, "-c", FIND_UNUSED_KERNELS]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[3], text=True).strip() == "[]"
