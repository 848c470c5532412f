"""Options that several subcommands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

import typer

from cmote._io.atomic_write import check_output_path
from cmote._io.extensions import STANDARD_STREAM
from cmote._registry import OVER_SAMPLERS, UNDER_SAMPLERS

InputPath = Annotated[
    Path,
    typer.Argument(
        metavar="IN",
        help="CSV, TSV, Parquet (a file or a directory), Excel, ODS, ARFF or KEEL; - reads CSV from standard input.",
    ),
]
OutputPath = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="OUT", help="Its extension sets the format; - writes CSV to standard output."
    ),
]
ReportPath = Annotated[Path | None, typer.Option("--report", metavar="FILE.html", help="Also write an HTML report.")]
Target = Annotated[
    str | None,
    typer.Option("--target", "-t", metavar="COLUMN", help="The labels. By default the declared column, else the last."),
]
Carry = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN", help="An ID, group or weight: excluded from distances, copied from the seed row. Repeatable."
    ),
]
Keep = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A feature that looks like an identifier. Repeatable.")
]
Categorical = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A categorical column that looks numeric. Repeatable.")
]
Group = Annotated[str | None, typer.Option(metavar="COLUMN", help="Keep rows with the same value in the same fold.")]
Time = Annotated[str | None, typer.Option(metavar="COLUMN", help="Train on earlier rows and test on later ones.")]
Excluded = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column that is not a feature. Repeatable.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace an existing output.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", metavar="N", help="Threads. By default one per core.")]

Method = Annotated[str, typer.Option("--method", "-m", metavar="NAME", help=f"One of {', '.join(OVER_SAMPLERS)}.")]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        "-m",
        metavar="NAME[:PARAMS]",
        help=f"To oversample: {', '.join(OVER_SAMPLERS)}. To undersample: {', '.join(UNDER_SAMPLERS)}. By default "
        "cmote. Repeat it to chain methods, each with its own parameters: -m random-under:50% -m smote:k_neighbors=3",
    ),
]
ParamAssignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the method, as select=density. Repeatable."),
]
Ratio = Annotated[
    float | None, typer.Option(metavar="R", help="The size of each minority class, as a fraction of the largest.")
]

# The options for ambiguous files, by the parameter of `open_table_file` that each one sets.
_READ_OPTIONS = {
    "sheet": Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")],
    "decimal": Annotated[
        str | None, typer.Option("--decimal", metavar=".|,", help="The decimal separator, if ambiguous.")
    ],
    "day_first": Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024, if ambiguous.")
    ],
    "first_year": Annotated[
        int | None, typer.Option(metavar="YEAR", help="The earliest year that a two-digit year can mean.")
    ],
    "encoding": Annotated[str | None, typer.Option(metavar="NAME", help="The text encoding, if it is misdetected.")],
    "separator": Annotated[str | None, typer.Option(metavar="CHAR", help="The column separator, if ambiguous.")],
}


def check_report_path(report_path: Path | None, input_path: Path, force: bool) -> None:
    """Raise an error unless `report_path` is None, or an HTML path that may be written."""
    if report_path is not None:
        check_output_path(report_path, input_path, force)
        if report_path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"--report must end in .html; got {report_path}")


def get_report_title(input_path: Path) -> str:
    """Return the input's file name, or "standard input"."""
    return "standard input" if input_path == STANDARD_STREAM else input_path.name


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for ambiguous files to a subcommand, which receives them as `**read_options`."""
    parameters = [param for param in signature(command).parameters.values() if param.kind != Parameter.VAR_KEYWORD]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READ_OPTIONS.items()
    ]
    command.__dict__["__signature__"] = Signature(parameters)
    command.__annotations__ = {param.name: param.annotation for param in parameters}
    return command
