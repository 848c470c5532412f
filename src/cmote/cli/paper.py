"""`cmote paper`."""

from pathlib import Path
from typing import Annotated

import typer

from cmote.cli.console import make_console, show_progress
from cmote.cli.options import Force, Jobs, Seed, Target
lazy from cmote._paper.report import REPORT_FILE_NAME, reproduce_paper

OutputDirectory = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIRECTORY", file_okay=False, help="The directory for the results.")
]
DataDirectory = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIRECTORY",
        exists=True,
        file_okay=False,
        help="A directory of your own table files, instead of the paper's 12 datasets.",
    ),
]


def run_paper(
    output_directory: OutputDirectory,
    data_directory: DataDirectory = None,
    target: Target = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Repetitions of 10-fold cross-validation.")] = 10,
    seed: Seed = 0,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Rerun the CMOTE paper's experiment and test its claims. Run it again to resume."""
    with show_progress() as report_progress:
        findings = reproduce_paper(
            output_directory,
            data_directory=data_directory,
            target=target,
            repeats=repeats,
            seed=seed,
            force=force,
            n_jobs=jobs,
            progress=report_progress,
        )
    make_console().print(f"{findings}\nTables and figures: {output_directory / REPORT_FILE_NAME}", soft_wrap=True)
