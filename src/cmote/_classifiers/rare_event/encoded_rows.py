"""The input of the model: rows as the encoder and the vectorizers return them."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder
from cmote._utils.chunking import make_chunk_slices

type SparseMatrix = sparse.csr_array  # an alias is evaluated lazily, so dense scoring does not import scipy
type Matrix = np.ndarray | SparseMatrix

_CHUNK_CELL_COUNT = 1 << 20
_MAX_CHUNK_ROW_COUNT = 4096


class EncodedRows(NamedTuple):
    """The encoder's `matrix`, whose columns are the model's inputs, and the strings of each free-text input."""

    matrix: Matrix
    texts: dict[int, np.ndarray]  # by column of `matrix`; "" is a missing value

    @classmethod
    def from_encoder_output(
        cls, encoder: OrdinalTableEncoder, matrix: Matrix, texts: dict[int, np.ndarray]
    ) -> EncodedRows:
        """Combine the results of `encoder.transform` and `encoder.read_texts`. Dates become wall-clock times."""

        def find_input(column_index: int) -> int:
            return int((encoder.feature_indices == column_index).argmax())

        zoned_specs = {
            find_input(index): spec
            for index, spec in encoder.feature_specs.items()
            if spec.kind == FeatureKind.DATE and spec.levels is None and spec.time_zone not in (None, "UTC")
        }
        if zoned_specs:
            matrix = matrix.copy()
        for index, spec in zoned_specs.items():
            matrix[:, index] = spec.to_local_seconds(matrix[:, index])
        return cls(matrix, {find_input(index): strings for index, strings in texts.items()})

    @property
    def row_count(self) -> int:
        return self.matrix.shape[0]

    def take_rows(self, rows: np.ndarray | slice) -> EncodedRows:
        return EncodedRows(self.matrix[rows], {index: texts[rows] for index, texts in self.texts.items()})


class VectorizedRows(NamedTuple):
    """The encoder's `matrix`, and the output of the model's vectorizers for the same rows."""

    matrix: Matrix
    vectors: SparseMatrix | None  # None if the model has no vectorizer

    @property
    def row_count(self) -> int:
        return self.matrix.shape[0]

    def take_rows(self, rows: np.ndarray | slice) -> VectorizedRows:
        return VectorizedRows(self.matrix[rows], None if self.vectors is None else self.vectors[rows])


def make_row_chunks(row_count: int, column_count: int) -> list[slice]:
    """Return row slices that split a matrix of this shape into chunks of a bounded number of cells."""
    return make_chunk_slices(row_count, min(max(_CHUNK_CELL_COUNT // max(column_count, 1), 1), _MAX_CHUNK_ROW_COUNT))
