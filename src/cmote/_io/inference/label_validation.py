"""Check that every row has a label, and detect labels and categories that are variants of one another."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from unicodedata import normalize

import polars as pl

from cmote._io.table_file import LINE_NUMBER, Severity, TableFile, clear_name
from cmote._utils.formatting import format_count, format_names

_CATEGORY_SAMPLE_ROWS = 10_000
_MAX_CATEGORY_COUNT = 1000
_MAX_NOTE_COUNT = 10
_YES_NO_WORDS = {"y", "n", "no", "ja", "si", "sí", "ok"}  # short words whose case has no meaning


def validate_labels(file: TableFile, merge_similar: bool) -> None:
    """Raise ValueError if the table has no rows, or if a label is missing or nested.

    With `merge_similar`, also configure `file` to merge labels that differ only in case, whitespace or a final period.
    """
    dtype = file.schema[file.target]
    if dtype.is_nested():
        raise ValueError(f"target {file.target!r} contains lists or structs; pass the label column to --target")
    is_text = dtype in (pl.String, pl.Categorical)
    row_count = 0
    missing_count = 0
    first_missing_line = None
    label_counts: Counter[str] = Counter()
    for batch in file.read_batches([file.target, LINE_NUMBER]):
        labels = batch[file.target].alias("label")  # polars would interpret a name such as ^a$ as a selector
        missing_mask = (labels.fill_nan(None) if dtype.is_float() else labels).is_null()
        if is_text:
            missing_mask |= labels.cast(pl.String).str.strip_chars() == ""
            label_counts.update(dict(labels.value_counts().sort("label").rows()))
        row_count += batch.height
        missing_count += int(missing_mask.sum())
        if missing_count and first_missing_line is None:
            first_missing_line = batch[LINE_NUMBER].filter(missing_mask)[0]
    if not row_count:
        raise ValueError("the table has no rows")
    if missing_count:
        token = file.dialect.missing_tokens.get(file.target)
        remedy = f"; if {token!r} is a class, pass the column to --categorical" if token else ""
        raise ValueError(
            f"target {file.target!r} is missing in {format_count(missing_count, 'row')}, "
            f"first in {file.line_label} {first_missing_line}{remedy}"
        )
    if merge_similar:
        _merge_similar_labels(file, label_counts)


def add_similar_category_notes(file: TableFile, skip: Collection[str]) -> None:
    """Add a note for each text feature outside `skip` that has similar values in its first rows.

    Unlike labels, the values of features are never merged.
    """
    names = [name for name, dtype in file.schema.items() if dtype == pl.String and name not in (file.target, *skip)]
    if not names:
        return
    messages = []
    for column in next(file.iter_batches(names)).head(_CATEGORY_SAMPLE_ROWS).iter_columns():
        categories = clear_name(column).drop_nulls().unique(maintain_order=True)
        if len(categories) <= _MAX_CATEGORY_COUNT and (groups := _group_similar_texts(categories)):
            messages.append(f"kept {format_names(groups[0])} in {column.name!r} as different values, though similar")
    for message in messages[:_MAX_NOTE_COUNT]:
        file.add_note(message, Severity.INFO)


def make_similarity_key(text: str) -> str:
    """Return a key that ignores case, whitespace, Unicode composition and a final period."""
    return _normalize_text(text).casefold()


def _normalize_text(text: str) -> str:
    """Convert `text` to NFC, collapse its whitespace and remove a final period."""
    return " ".join(normalize("NFC", text).split()).removesuffix(".")


def _group_similar_texts(texts: Iterable[str]) -> list[list[str]]:
    """Return the groups of two or more texts with the same similarity key, in input order."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(make_similarity_key(text), []).append(text)
    return [group for group in groups.values() if len(group) > 1]


def _merge_similar_labels(file: TableFile, label_counts: Counter[str]) -> None:
    """Set `file.label_replacements` to map each label to its most frequent variant, or raise if that is unsafe."""
    groups = _group_similar_texts(label for label, _ in label_counts.most_common())
    for group in groups:
        # The case of a word with 1 or 2 letters can be significant, as in the genotypes AA and Aa, or CO and Co.
        variants = set(map(_normalize_text, group))
        long_word_sequences = {tuple(re.findall(r"[^\W\d_]{3,}", variant)) for variant in variants}
        if len(long_word_sequences) < len(variants) and make_similarity_key(group[0]) not in _YES_NO_WORDS:
            raise ValueError(
                f"the labels {format_names(group)} differ only by case; if they are different classes, "
                f"pass {file.target!r} to --categorical, and otherwise make them identical"
            )
    file.label_replacements = {alias: canonical for canonical, *aliases in groups for alias in aliases}
    for canonical, *aliases in groups[:_MAX_NOTE_COUNT]:
        file.add_note(f"read the label {format_names(aliases)} as {canonical!r}", Severity.WARNING)
