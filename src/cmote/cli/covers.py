"""`cmote covers`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cmote._io.atomic_write import check_output_path, write_atomically
from cmote._registry import OVER_SAMPLERS, resolve_method_name
from cmote._reporting.escaping import escape_control_characters
from cmote.cli import options
lazy from cmote._reporting.cover_plot import save_cover_plot
lazy from cmote.cli.input_file import open_input
lazy from cmote.cli.resample_summary import format_identifier_notes
lazy from cmote.cli.sampler_options import build_samplers, set_column_params


@options.add_read_options
def run_covers(
    input_path: options.InputPath,
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="IMAGE", help="A .png, .svg or .pdf file.")],
    target: options.Target = None,
    method: options.Method = "cmote",
    assignments: options.ParamAssignments = None,
    ratio: options.Ratio = None,
    seed: options.Seed = 0,
    carry: options.Carry = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Plot the covers, the key rows and the synthetic rows. More than two columns are projected."""
    if output_path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise ValueError(f"--output must end in .png, .svg, .pdf or .jpg; got {output_path}")
    if resolve_method_name(method.partition(":")[0]) not in OVER_SAMPLERS:
        raise ValueError(f"--method must be an oversampler, because the plot shows synthetic rows; got {method}")
    check_output_path(output_path, input_path, force)

    (sampler,) = build_samplers([method], assignments, ratio, seed, jobs)
    with open_input(
        input_path, target, oversampling_ratio=ratio or 1, categorical=categorical, carry=carry, **read_options
    ) as file:
        set_column_params(sampler, file, carry, categorical, keep)
        X = file.read_all().clone()
    y = X.drop_in_place(file.target)
    with write_atomically(output_path, force) as temporary_path:
        save_cover_plot(temporary_path, X, y, sampler)
    lines = [*file.note_texts, *format_identifier_notes([sampler]), *sampler.fallbacks_, f"Wrote {output_path}."]
    typer.echo("\n".join(map(escape_control_characters, lines)))
