"""Detect free-text columns, whose words are features for `RareEventClassifier`.

Free text has many distinct values of several words each. Personal names and street addresses have too, but they
identify a row, and their words are few and all capitalized. Titles have some lowercase words, such as "of".
"""

import re

import numpy as np

from cmote._preprocessing.column_roles import resolve_column_mask
from cmote._preprocessing.identifiers import split_name
from cmote._tables.base import Table
from cmote._tables.dataframe import DataFrameTable

_SAMPLE_SIZE = 500
_MIN_DISTINCT_COUNT = 20
_MIN_DISTINCT_FRACTION = 0.1  # of the non-missing values
_SUFFICIENT_DISTINCT_COUNT = 500  # more values are too many for categories, whatever the row count
_MIN_PHRASE_WORD_COUNT = 2.5
_MIN_LOWERCASE_FRACTION = 0.3  # of the words of phrases
_MIN_TITLE_WORD_COUNT = 3
_MIN_TITLE_FRACTION = 0.1  # of the distinct values
_MIN_SENTENCE_WORD_COUNT = 8  # longer than any name or address, so neither letter case nor the column name matters

_WORD_PATTERN = re.compile(r"(?<![\w@./\\-])[^\W\d_]{2,}(?![\w@/\\])")  # not a part of an e-mail address, URL or code
_NAME_PARTICLE_PATTERN = re.compile(r"al|bin|d[aeiou][lnrs]?|della|el|l[aeo]s?|te[nr]|v[ao]n")
_PERSONAL_NAME_PATTERN = re.compile(r"(name|address|addr|street|mail)$|^(address|addr) line")


def find_text_columns(table: Table, text_features: object, is_candidate: np.ndarray) -> np.ndarray:
    """Return the mask of the free-text columns among the mask `is_candidate`.

    `text_features` is "auto" to detect them, a column selection, or None for no column.

    >>> from cmote._tables.dispatch import open_table
    >>> table = open_table([[f"parcel {row} never arrived", f"Ann Lee {row}"] for row in range(50)])
    >>> find_text_columns(table, "auto", np.ones(2, bool)).tolist()
    [True, False]
    """
    if isinstance(text_features, str) and text_features == "auto":
        is_text = np.zeros_like(is_candidate)
        for index in np.flatnonzero(is_candidate).tolist():
            is_text[index] = table.is_text(index) and _is_free_text(table, index)
        return is_text
    is_text = resolve_column_mask("text_features", text_features, table)
    for index in np.flatnonzero(is_text).tolist():
        name = table.column_names[index]
        if not is_candidate[index]:
            raise ValueError(f"The text column {name!r} is also the group or the time, is carried or is categorical.")
        if not table.is_text(index):
            raise ValueError(f"The text column {name!r} must contain strings.")
    return is_text


def _is_free_text(table: Table, column_index: int) -> bool:
    """Return whether a column of strings has many distinct values, and these are titles, phrases or sentences."""
    assert isinstance(table, DataFrameTable)
    column = table.get_column(column_index)
    codes = column.select_non_missing(table.resolve_rows(slice(None)))
    first_rows = np.sort(np.unique(codes, return_index=True)[1])  # row order is the same in every container
    if len(first_rows) < np.clip(_MIN_DISTINCT_FRACTION * len(codes), _MIN_DISTINCT_COUNT, _SUFFICIENT_DISTINCT_COUNT):
        return False
    sample_rows = np.random.default_rng(0).permutation(first_rows)[:_SAMPLE_SIZE]
    texts = [column.categories[code].as_py() for code in codes[sample_rows].tolist()]
    word_lists = [_WORD_PATTERN.findall(text) for text in texts if isinstance(text, str)]
    word_count = sum(map(len, word_lists))
    mean_word_count = word_count / len(texts)
    if mean_word_count >= _MIN_SENTENCE_WORD_COUNT:
        return True
    if _PERSONAL_NAME_PATTERN.search(split_name(table.column_names[column_index])):
        return False
    lowercase_count = sum(_is_common_word(word) for words in word_lists for word in words)
    if mean_word_count >= _MIN_PHRASE_WORD_COUNT and lowercase_count >= _MIN_LOWERCASE_FRACTION * word_count:
        return True
    return sum(_is_title(text) for text in texts if isinstance(text, str)) >= _MIN_TITLE_FRACTION * len(texts)


def _is_title(text: str) -> bool:
    """Return whether `text` is capitalized, but has a common word such as "of"."""
    words = _WORD_PATTERN.findall(text)
    return text[:1].isupper() and len(words) >= _MIN_TITLE_WORD_COUNT and any(map(_is_common_word, words))


def _is_common_word(word: str) -> bool:
    """Return whether `word` is neither capitalized nor a lowercase part of names, such as "van"."""
    return not word[0].isupper() and not _NAME_PARTICLE_PATTERN.fullmatch(word)
