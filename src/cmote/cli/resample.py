"""`cmote resample`."""

from typing import Annotated, Any

import typer

from cmote._registry import OVER_SAMPLERS, resolve_method_name
from cmote.cli import options
from cmote.cli.console import make_console, show_progress
lazy from cmote._io.write import check_table_output_path, write_table
lazy from cmote.cli.input_file import open_input, resolve_features
lazy from cmote.cli.jobs.audit import AuditSampleCollector
lazy from cmote.cli.jobs.resample import ResampleJob
lazy from cmote.cli.resample_summary import print_summary
lazy from cmote.cli.sampler_options import add_rules, build_samplers, set_column_params

Within = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A group, such as a patient: only its rows are interpolated. Repeatable."),
]
Rule = Annotated[
    list[str] | None,
    typer.Option(
        "--rule", metavar="SQL", help='A condition that synthetic rows must also meet, such as "age >= 18". Repeatable.'
    ),
]
Provenance = Annotated[bool, typer.Option("--provenance", help="Add columns that mark synthetic rows and parents.")]
InMemory = Annotated[bool, typer.Option("--in-memory", help="Load a large file into memory instead of streaming it.")]


@options.add_read_options
def run_resample(
    input_path: options.InputPath,
    output_path: options.OutputPath,
    target: options.Target = None,
    methods: options.Methods = None,
    assignments: options.ParamAssignments = None,
    ratio: options.Ratio = None,
    seed: options.Seed = 0,
    carry: options.Carry = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    within: Within = None,
    rules: Rule = None,
    provenance: Provenance = False,
    in_memory: InMemory = False,
    report_path: options.ReportPath = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    **read_options: Any,
) -> None:
    """Write the table with its minority classes oversampled, or its majority classes undersampled."""
    methods = methods or ["cmote"]
    method_names = [resolve_method_name(method.partition(":")[0]) for method in methods]  # before the slow imports
    check_table_output_path(output_path, input_path, force)
    options.check_report_path(report_path, input_path, force)

    samplers = build_samplers(methods, assignments, ratio, seed, jobs)
    if within and not any(hasattr(sampler, "within") for sampler in samplers):
        raise ValueError(f"--within requires an oversampling method; got {', '.join(method_names)}.")
    add_rules(samplers, rules)
    oversamples = any(name in OVER_SAMPLERS for name in method_names)
    with (
        show_progress() as report_progress,
        open_input(
            input_path,
            target,
            oversampling_ratio=(ratio or 1) if oversamples else 0,
            categorical=categorical,
            carry=[*(carry or ()), *(within or ())],
            **read_options,
        ) as file,
    ):
        for sampler in samplers:
            set_column_params(sampler, file, carry, categorical, keep)
            if within and hasattr(sampler, "within"):
                sampler.within = resolve_features(file, within)
        job = ResampleJob(samplers, file, provenance, in_memory, report_progress)
        if report_path is None:
            write_table(output_path, job.batches, file, force=force)
        else:
            collector = AuditSampleCollector(job)
            write_table(output_path, collector.collect(job.batches), file, force=force)
            collector.run_audit().write_report(report_path, title=options.get_report_title(input_path), force=force)
    print_summary(job, output_path)
    if report_path is not None:
        make_console(stderr=True).print(f"Wrote {report_path}", soft_wrap=True)
