"""Unsupervised conversion of free text and of wide numeric input to sparse vectors, which a linear score reads."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
lazy from scipy import sparse

from cmote._classifiers.rare_event.array_checks import check_positive, check_shapes
from cmote._classifiers.rare_event.encoded_rows import EncodedRows, VectorizedRows
lazy from cmote._tables.sparse import downcast_indices

# These constants are part of the saved format: changing one changes the predictions of saved models.
_WORD_PATTERN = re.compile(r"\w+|[!?]")
_MAX_TEXT_LENGTH = 10_000
_BIGRAM_MULTIPLIER = np.uint32(1_000_003)
MAX_SCALED_MAGNITUDE = 16

_MIN_TEXTS_PER_TERM = 2
_MAX_TERM_COUNT = 50_000
_MAX_VOCABULARY_TEXT_COUNT = 30_000


@dataclass
class TextVectorizer:
    """Binary TF-IDF of the hashed word unigrams and bigrams of one input, with L2-normalized rows."""

    input_index: int
    term_hashes: np.ndarray  # uint32, ascending
    inverse_frequencies: np.ndarray

    def __post_init__(self) -> None:
        check_shapes(self.term_hashes.shape, inverse_frequencies=self.inverse_frequencies)
        check_positive(inverse_frequencies=self.inverse_frequencies)
        if not len(self.term_hashes) or (self.term_hashes[1:] <= self.term_hashes[:-1]).any():
            raise ValueError("term_hashes must be non-empty and strictly ascending")

    @classmethod
    def fit(cls, input_index: int, texts: np.ndarray) -> TextVectorizer | None:
        """Return a vectorizer of the terms that occur in several distinct `texts`, or None if there is no such term."""
        distinct_texts = list(dict.fromkeys(texts))
        distinct_texts = distinct_texts[:: len(distinct_texts) // _MAX_VOCABULARY_TEXT_COUNT + 1]
        _, hashes = _find_distinct_terms(distinct_texts)
        hashes, counts = np.unique(hashes, return_counts=True)
        indices = np.sort(np.argsort(-counts, kind="stable")[:_MAX_TERM_COUNT])
        indices = indices[counts[indices] >= _MIN_TEXTS_PER_TERM]
        if not len(indices):
            return None
        return cls(input_index, hashes[indices], 1 + np.log(len(distinct_texts) / counts[indices]))

    @property
    def source_inputs(self) -> np.ndarray:
        """For each component of the vectors, the input that it derives from."""
        return np.full(len(self.term_hashes), self.input_index)

    def transform(self, rows: EncodedRows) -> sparse.csr_array:
        """Return the vectors, of shape (n_samples, n_terms)."""
        row_indices, hashes = _find_distinct_terms(rows.texts[self.input_index].tolist())
        term_indices, is_known = self._locate_terms(hashes)
        row_indices = row_indices[is_known]
        term_indices = term_indices[is_known]
        values = self.inverse_frequencies[term_indices]
        values /= np.sqrt(np.bincount(row_indices, values**2))[row_indices]
        row_starts = row_indices.searchsorted(np.arange(rows.row_count + 1))
        return sparse.csr_array((values, term_indices, row_starts), (rows.row_count, len(self.term_hashes)))

    def rank_terms(self, text: str, term_weights: np.ndarray, sign: float) -> list[str]:
        """Return the terms of `text` that move a linear score in the direction of `sign`, the strongest first."""
        words = _split_words(text)
        word_hashes = _hash_words(words)
        indices, is_known = self._locate_terms(np.append(word_hashes, _hash_bigrams(word_hashes)))
        scores = sign * is_known * term_weights[indices] * self.inverse_frequencies[indices]
        separators = _WORD_PATTERN.split(text[:_MAX_TEXT_LENGTH].lower())[1:-1]
        scores[len(words) :] *= [separator.isspace() for separator in separators]  # others do not read as phrases
        terms = [*words, *map(" ".join, pairwise(words))]
        return [terms[index] for index in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]]

    def _locate_terms(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each hash's index in `term_hashes`, and the mask of the hashes that are there."""
        indices = np.minimum(self.term_hashes.searchsorted(hashes), len(self.term_hashes) - 1)
        return indices, self.term_hashes[indices] == hashes


@dataclass
class NumberVectorizer:
    """Maps each of the first inputs to ``asinh(x / scale)``, which preserves zeros. A missing value becomes 0."""

    scales: np.ndarray

    def __post_init__(self) -> None:
        check_positive(scales=self.scales)

    @classmethod
    def fit(cls, matrix: sparse.csr_array) -> NumberVectorizer:
        """Return a vectorizer of all columns of `matrix`, each scaled by the mean magnitude of its stored values."""
        absolute_sums = np.bincount(matrix.indices, np.abs(np.nan_to_num(matrix.data)), matrix.shape[1])
        scales = absolute_sums / np.bincount(matrix.indices, minlength=matrix.shape[1]).clip(1)
        return cls(np.where((scales > 0) & np.isfinite(scales), scales, 1))

    @property
    def source_inputs(self) -> np.ndarray:
        """For each component of the vectors, the input that it derives from."""
        return np.arange(len(self.scales))

    def transform(self, rows: EncodedRows) -> sparse.csr_array:
        """Return the vectors, of shape (n_samples, len(scales))."""
        vectors = sparse.csr_array(rows.matrix[:, : len(self.scales)], copy=True)
        with np.errstate(over="ignore"):
            values = np.nan_to_num(np.arcsinh(vectors.data / self.scales[vectors.indices]))
        vectors.data = values.clip(-MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE).astype(np.float32).astype(np.float64)
        return vectors


type Vectorizer = TextVectorizer | NumberVectorizer


def vectorize_rows(vectorizers: Sequence[Vectorizer], rows: EncodedRows) -> VectorizedRows:
    """Return `rows` with the concatenated vectors of all `vectorizers`."""
    if not vectorizers:
        return VectorizedRows(rows.matrix, None)
    blocks = [vectorizer.transform(rows) for vectorizer in vectorizers]
    return VectorizedRows(
        rows.matrix, downcast_indices(blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, "csr"))
    )


def _split_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text[:_MAX_TEXT_LENGTH].lower())


def _hash_words(words: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.uint32, len(words))


def _hash_bigrams(word_hashes: np.ndarray) -> np.ndarray:
    """Return the hash of each pair of adjacent words, modulo 2**32."""
    return word_hashes[:-1] * _BIGRAM_MULTIPLIER + word_hashes[1:]


def _find_distinct_terms(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the text index and the hash of each distinct term of each text, sorted by both."""
    hashes_by_text = [_hash_words(_split_words(text)) for text in texts]
    word_hashes = np.concatenate([np.empty(0, np.uint32), *hashes_by_text])
    text_keys = np.arange(len(texts)).repeat(list(map(len, hashes_by_text))) << 32
    bigram_keys = (text_keys[1:] | _hash_bigrams(word_hashes))[text_keys[1:] == text_keys[:-1]]
    keys = np.sort(np.append(text_keys | word_hashes, bigram_keys))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, keys.astype(np.uint32)
