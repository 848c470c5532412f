import subprocess
import sys
import time
from contextlib import suppress

import psutil

# The thresholds force a switch to processes. Each worker prints its PID and then blocks.
SCRIPT = """
import os, time
from cmote.evaluation import _executor

def block_in_worker(parent_pid):
    if os.getpid() != parent_pid:
        os.write(1, f"{os.getpid()}{os.linesep}".encode())  # one write, so that the lines of two workers do not mix
        time.sleep(600)

_executor._MIN_MEASUREMENT_SECONDS = 0
_executor._MIN_SECONDS_FOR_PROCESSES = 0
_executor._MIN_CPU_UTILIZATION = 1e9
_executor.run_tasks(block_in_worker, [(None, os.getpid())] * 1000, 1000, 2, lambda *_: None)
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_exit_when_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker_pid = int(parent.stdout.readline())
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        for _ in range(600):
            if not any(map(is_alive, children)):
                break
            time.sleep(0.05)
        survivors = list(filter(is_alive, children))
        for process in survivors:
            process.kill()
    assert worker_pid in [child.pid for child in children]
    assert not survivors
