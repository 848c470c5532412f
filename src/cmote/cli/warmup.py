"""`cmote warmup`."""

import time

import typer

from cmote.cli import options
lazy from cmote.cli.jobs.warmup import compile_kernels


def run_warmup(jobs: options.Jobs = None) -> None:
    """Compile every kernel for this processor. An install does this, so it is only needed on another machine."""
    start_time = time.monotonic()
    compile_kernels(jobs)
    typer.echo(f"All kernels are compiled ({time.monotonic() - start_time:.0f} s).")
