"""Counter-based random numbers: the n-th number of a stream depends only on the stream's key and on n.

Any range of rows can therefore be generated independently, so threads, batches and retried tasks agree. The hash
function is SplitMix64's (Steele, Lea and Flood, 2014).
"""

import zlib
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple
lazy from statistics import NormalDist

import numpy as np

from cmote._utils.jit import jit_inline, jit_no_alloc

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_QUANTILE_BITS = 12


@jit_inline
def draw_bits(key: int, counter: int) -> Any:
    """Return the uint64 at index `counter` of the stream `key`."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def draw_uniform(key: int, counter: int) -> float:
    """Return the number in [0, 1) at index `counter` of the stream `key`."""
    return np.int64(draw_bits(key, counter) >> np.uint64(11)) * 2.0**-53


@jit_no_alloc
def _derive_key(key: int, name: int) -> int:
    """Return the key of the child stream `name` of the stream `key`."""
    return np.int64(draw_bits(draw_bits(key, name), 0))  # type: ignore[return-value]


@jit_no_alloc
def _fill_uniform(key: int, start: int, out: np.ndarray) -> None:
    """Fill `out` with the uniform numbers of the stream `key`, from index `start`."""
    for index in range(len(out)):
        out[index] = draw_uniform(key, start + index)


@jit_inline
def _draw_normal(quantiles: np.ndarray, row_key: int, column: int) -> float:
    """Return a random entry of `quantiles`, the lookup table of the normal distribution."""
    return quantiles[draw_bits(row_key, column) >> np.uint64(64 - _QUANTILE_BITS)]


@jit_no_alloc
def _fill_normal(quantiles: np.ndarray, key: int, start: int, out: np.ndarray) -> None:
    """Fill the matrix `out` with the normal numbers of the stream `key`, from row `start`."""
    for row in range(len(out)):
        row_key = draw_bits(key, start + row)
        for column in range(out.shape[1]):
            out[row, column] = _draw_normal(quantiles, row_key, column)


@jit_no_alloc
def _fill_normal_cells(quantiles: np.ndarray, key: int, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the cells at `rows` and `columns` of the matrix of `_fill_normal`."""
    for index in range(len(rows)):
        out[index] = _draw_normal(quantiles, draw_bits(key, rows[index]), columns[index])


@cache
def _get_normal_quantiles() -> np.ndarray:
    """Return a lookup table of the normal distribution. It is ten times as fast as Box-Muller, and enough for noise."""
    level_count = 1 << _QUANTILE_BITS
    return np.array([NormalDist().inv_cdf((level + 0.5) / level_count) for level in range(level_count)])


class RandomStream(NamedTuple):
    """An immutable sequence of random numbers, any range of which can be drawn independently.

    Parameters
    ----------
    key : int
        Identifies the sequence.

    Examples
    --------
    >>> rng = RandomStream.from_seed(0).spawn("noise")
    >>> bool(rng.uniform(range(5))[3] == rng.uniform(range(3, 4))[0])
    True
    """

    key: int

    @classmethod
    def from_seed(cls, random_state: Any) -> RandomStream:
        """Create the stream for an estimator's `random_state`.

        Parameters
        ----------
        random_state : int, numpy.random.Generator, numpy.random.RandomState or None
            A generator is advanced. None draws from numpy's global state.
        """
        if not isinstance(random_state, Integral):
            random_state = int.from_bytes((np.random if random_state is None else random_state).bytes(8), "little")
        return cls(int(random_state) % 2**63)

    def spawn(self, name: str | int) -> RandomStream:
        """Return an independent stream.

        Parameters
        ----------
        name : str or int
            Hashed into the key, so renaming it at a call site changes every result.
        """
        return RandomStream(_derive_key(self.key, zlib.crc32(name.encode()) if isinstance(name, str) else name))

    def to_generator(self) -> np.random.Generator:
        """Return a numpy generator, for draws that need not be made one range at a time."""
        return np.random.default_rng(self.key % 2**63)

    def uniform(self, counters: range) -> np.ndarray:
        """Return uniform numbers in [0, 1).

        Parameters
        ----------
        counters : range
            Their indices in the stream.
        """
        out = np.empty(len(counters))
        _fill_uniform(self.key, counters.start, out)
        return out

    def permutation(self, size: int) -> np.ndarray:
        """Return a random permutation.

        Parameters
        ----------
        size : int
            Its length.
        """
        return self.uniform(range(size)).argsort()

    def normal(self, rows: range, column_count: int) -> np.ndarray:
        """Return standard normal numbers of shape (len(rows), column_count).

        Parameters
        ----------
        rows : range
            The rows' indices in the stream.
        column_count : int
            The numbers per row.
        """
        out = np.empty((len(rows), column_count))
        _fill_normal(_get_normal_quantiles(), self.key, rows.start, out)
        return out

    def normal_cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return single cells of the matrix that `normal` returns.

        Parameters
        ----------
        rows : ndarray of shape (n_cells,)
            Each cell's row index.
        columns : ndarray of shape (n_cells,)
            Each cell's column index.
        """
        out = np.empty(len(rows))
        _fill_normal_cells(_get_normal_quantiles(), self.key, rows.astype(np.int64), columns.astype(np.int64), out)
        return out
