"""The `cmote` command: argument parsing and console output."""

import atexit
import gc

lazy from cmote.cli.app import run_app

_GC_THRESHOLD = 50_000  # With the default, collections during imports take a fifth of a small job.


def main() -> None:
    """Run the command with the arguments in `sys.argv`, and exit."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # garbage collection at exit would take a sixth of a small job
    run_app()
