"""A data source with chosen chunk boundaries."""

import numpy as np

from cmote._tables.dispatch import open_table
from cmote._tables.labels import EncodedLabels
from cmote._tables.source import Chunk, InMemorySource
from cmote._utils.chunking import make_chunk_slices
from cmote._utils.parallel import ThreadPool


def make_source(X, chunk_size=None):
    """Return X as a source of one class, with chunks of `chunk_size` rows if that is given."""
    table = open_table(X)
    codes = np.zeros(table.row_count, int)
    source = InMemorySource(table, EncodedLabels(codes), ThreadPool(1))
    if chunk_size:
        slices = make_chunk_slices(table.row_count, chunk_size)
        source.chunks = [Chunk(table, rows, rows.start, codes[rows]) for rows in slices]
    return source
