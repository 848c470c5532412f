"""The options that `cmote fit` and `cmote compare` pass to RareEventClassifier."""

from typing import Annotated, Any

import typer

from cmote._utils.formatting import format_names
lazy from cmote._io.table_file import TableFile
lazy from cmote._preprocessing.category_keys import make_canonical_key
lazy from cmote._preprocessing.feature_spec import to_json_scalar
lazy from cmote.cli.input_file import resolve_features

Text = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A free-text column. Repeatable. By default they are detected."),
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="The class that the goal and scores refer to. By default the minority class."),
]
AllowResampled = Annotated[
    bool, typer.Option("--allow-resampled", help="Accept a table that seems to be already oversampled.")
]


def resolve_model_options(
    file: TableFile, text: list[str] | None, positive: str | None, allow_resampled: bool
) -> dict[str, Any]:
    """Return the parameters of RareEventClassifier and `compare` for these options."""
    return {
        "text_features": resolve_features(file, text) if text else "auto",
        "pos_label": None if positive is None else _resolve_label(file, positive),
        "allow_resampled": allow_resampled,
    }


def _resolve_label(file: TableFile, text: str) -> object:
    """Return the value of the target column that `text` stands for, such as True for "yes"."""
    labels = {label for batch in file.iter_batches([file.target]) for label in batch.to_series().unique()}
    matches = [label for label in labels if str(label) == text] or [
        label for label in labels if make_canonical_key(to_json_scalar(label)) == make_canonical_key(text)
    ]
    if len(matches) != 1:
        classes = format_names(sorted(map(str, labels)))
        raise ValueError(f"--positive must be one of the classes of {file.target!r}, {classes}; got {text!r}")
    return matches[0]
