"""The entry point of `cmote paper`: runs the experiment and writes its tables, figures and HTML report."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from cmote._io.atomic_write import write_atomically
from cmote._paper.claims import ClaimResult, ClaimStatus, evaluate_claims, make_claims_table
from cmote._paper.datasets import load_default_datasets, load_directory_datasets
from cmote._paper.experiment import FOLD_COUNT, PaperScores, run_experiment
from cmote._paper.figures import render_paper_figures
from cmote._paper.tables import ReportTable, make_paper_tables, make_summary_table
from cmote._reporting.html import render_template
from cmote._reporting.plots import to_data_url
from cmote._tables.source import ProgressCallback
from cmote._utils.formatting import format_count
from cmote.evaluation._dataset import EvaluationDataset

REPORT_FILE_NAME = "index.html"
_FINDINGS_FILE_NAME = "findings.md"
_OUTPUT_PATTERNS = [
    REPORT_FILE_NAME,
    _FINDINGS_FILE_NAME,
    "table?.csv",
    "figure?.png",
    "leaking.csv",
    "welch.csv",
    "claims.csv",
    "summary.csv",
]


def reproduce_paper(
    output_directory: Path,
    *,
    data_directory: Path | None = None,
    target: str | None = None,
    repeats: int = 10,
    seed: int = 0,
    force: bool = False,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> str:
    """Run or resume the experiment, write the results to `output_directory`, and return the findings as Markdown.

    Without `data_directory`, the default datasets are used. Results of a run with other parameters or datasets are
    replaced only if `force` is true.
    """
    if data_directory is not None and data_directory.resolve() == output_directory.resolve():
        raise ValueError("--output must differ from --data, because the result tables would be read as datasets.")
    datasets = load_default_datasets() if data_directory is None else load_directory_datasets(data_directory, target)
    dataset_digests = {name: dataset.digest for name, dataset in datasets.items()}
    manifest = json.dumps({"repeats": repeats, "seed": seed, "sets": dataset_digests})
    checkpoint_directory = output_directory / "progress"
    manifest_path = checkpoint_directory / "finished.json"
    existing_path = next((path for pattern in _OUTPUT_PATTERNS for path in output_directory.glob(pattern)), None)
    if existing_path and not force and not (manifest_path.exists() and manifest_path.read_text() == manifest):
        raise FileExistsError(
            f"{existing_path} is not from a run with these options and datasets; pass --force to replace it."
        )

    scores = run_experiment(datasets, checkpoint_directory, repeats, seed, n_jobs, progress)
    dataset_text = format_count(len(datasets), "substitute dataset" if data_directory is None else "dataset")
    setup = (
        f"C4.5 on {dataset_text}, with {repeats} × {FOLD_COUNT} stratified folds and seed {seed}. "
        "Each training set is resampled to balance after the split."
    )
    contents = _render_output_files(datasets, scores, seed, setup)

    # The manifest is written first, so that a run that is interrupted while writing can finish without --force.
    files = {manifest_path: manifest.encode()} | {output_directory / name: data for name, data in contents.items()}
    if existing_path:
        for path in files:
            path.unlink(missing_ok=True)  # so that an interruption cannot leave a mix of old and new results
    for path, data in files.items():
        with write_atomically(path, force=True) as temporary_path:
            temporary_path.write_bytes(data)
    return contents[_FINDINGS_FILE_NAME].decode()


def _render_output_files(
    datasets: Mapping[str, EvaluationDataset], scores: PaperScores, seed: int, setup: str
) -> dict[str, bytes]:
    """Return the content of each output file, by file name. `setup` is a sentence that describes the experiment."""
    tables = make_paper_tables(datasets, scores, seed)
    figures = render_paper_figures(scores, seed)
    claim_results = evaluate_claims(scores)
    claims_table = make_claims_table(claim_results)
    summary_table = make_summary_table(scores)
    headline = _format_headline(claim_results)
    html = render_template(
        "paper.html",
        headline=headline,
        setup=setup,
        claims=claims_table,
        summary=summary_table,
        tables=tables,
        figures={name: (caption, to_data_url(png)) for name, (caption, png) in figures.items()},
    )
    findings = f"{setup}\n{headline}\n\n{summary_table.to_markdown()}\n\n{claims_table.to_markdown()}\n"
    all_tables = tables | {"claims": claims_table, "summary": summary_table}
    return {
        **{f"{name}.csv": _render_csv(table) for name, table in all_tables.items()},
        **{f"{name}.png": png for name, (_, png) in figures.items()},
        _FINDINGS_FILE_NAME: findings.encode(),
        REPORT_FILE_NAME: html.encode(),
    }


def _format_headline(results: list[ClaimResult]) -> str:
    """Return a sentence with the number of claims that have each status."""
    counts = Counter(result.status for result in results)
    return (
        f"Of the paper's {len(results)} claims: {counts[ClaimStatus.UPHELD]} upheld, "
        f"{counts[ClaimStatus.PARTLY_UPHELD]} partly upheld, {counts[ClaimStatus.NOT_UPHELD]} not upheld."
    )


def _render_csv(table: ReportTable) -> bytes:
    """Return `table` as UTF-8 CSV."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.header)
    writer.writerows(map(_format_csv_cell, row) for row in table.rows)
    return text.getvalue().encode()


def _format_csv_cell(value: object) -> object:
    """Round a float to 4 decimals, and escape text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.4f}" if isinstance(value, float) else value
