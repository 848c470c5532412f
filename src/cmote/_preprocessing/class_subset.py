"""The rows of one class in memory, with nearest-neighbor queries against the class or the whole source."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cmote._neighbors.distance import NO_EXTRA_COORDINATES, DistanceMetric, PointSet
from cmote._neighbors.query import KNeighborsResult, find_k_neighbors, merge_neighbors, split_into_blocks
from cmote._preprocessing.feature_space import FeatureSpace
from cmote._tables.base import Table
from cmote._tables.source import Chunk, DataSource
from cmote._utils.parallel import ThreadPool

# Maps a chunk and its coordinates to one extra coordinate per row, as the sphere projection needs.
type ExtraCoordinateFunction = Callable[[Chunk, Any], np.ndarray]


@dataclass(eq=False)
class ClassSubset:
    """The rows of one class. A *class index* counts these rows from 0; a *source index* counts the rows of X.

    Parameters
    ----------
    source : DataSource
        All rows. It is not pickled.
    space : FeatureSpace
        The space in which distances are measured.
    code : int
        The index of the class in `source.classes`.
    indices : ndarray of shape (row_count,)
        The source index of each row, ascending.
    parent_rows : Table
        A table that contains these rows, and possibly those of other classes.
    points : PointSet
        The coordinates of `parent_rows`, restricted to this class. Its ids are class indices.

    Attributes
    ----------
    label : object
        The class label.
    row_count : int
        The number of rows of the class.
    thread_pool : ThreadPool
        The threads that run the queries.
    """

    source: DataSource
    space: FeatureSpace
    code: int
    indices: np.ndarray
    parent_rows: Table
    points: PointSet

    def __post_init__(self) -> None:
        self.thread_pool = self.source.thread_pool
        self.label = self.source.classes[self.code]
        self.row_count = len(self.indices)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None}  # a plan is sent to a cluster's workers, but its source cannot be

    def to_values(self) -> Any:
        """Return the rows as floats in the units of X, with NaN for missing values and codes for categories.

        Returns
        -------
        values : ndarray or CSR array of shape (row_count, n_features)
            Sparse if X is sparse.
        """
        return self.parent_rows.take(self.points.row_indices).to_values(self.space.encodings)

    def find_same_class_neighbors(
        self, k: int, queries: Any = slice(None), candidates: Any = slice(None)
    ) -> KNeighborsResult:
        """Find the nearest neighbors within the class. A row is not its own neighbor.

        Parameters
        ----------
        k : int
            The number of neighbors.
        queries : slice or ndarray, default=slice(None)
            The class indices of the rows whose neighbors are found.
        candidates : slice or ndarray, default=slice(None)
            The ascending class indices of the rows that may be neighbors.

        Returns
        -------
        neighbors : KNeighborsResult
            `distances` and `ids`, of shape (n_queries, k), nearest first. The ids are class indices.
        """
        blocks = split_into_blocks(self.points.select(candidates), self.thread_pool)
        return find_k_neighbors(self.space.metric, self.points.select(queries), blocks, k, self.thread_pool)

    def find_other_class_neighbors(self, k: int, queries: Any = slice(None)) -> KNeighborsResult:
        """Find the nearest neighbors among the rows of the other classes.

        Parameters
        ----------
        k : int
            The number of neighbors. It is reduced if the other classes have fewer rows.
        queries : slice or ndarray, default=slice(None)
            The class indices of the rows whose neighbors are found.

        Returns
        -------
        neighbors : KNeighborsResult
            `distances` and `ids`, of shape (n_queries, k), nearest first. The ids are source indices.
        """
        k = min(k, self.source.row_count - self.row_count)
        return self.search(self.space.metric, self.points.select(queries), k, skipped_class=self.code)

    def neighbors(self, k: int) -> KNeighborsResult:
        """Find each row's nearest neighbors among the rows of all classes. A row is not its own neighbor.

        Parameters
        ----------
        k : int
            The number of neighbors. It is reduced if X has fewer other rows.

        Returns
        -------
        neighbors : KNeighborsResult
            `distances` and `ids`, of shape (row_count, k), nearest first. The ids are source indices.
        """
        return self.search(self.space.metric, self.points, min(k, self.source.row_count - 1))

    def is_enemy(self, indices: np.ndarray) -> np.ndarray:
        """Return whether each of some rows of X belongs to another class.

        Parameters
        ----------
        indices : ndarray of int
            Source indices, such as the `ids` that `neighbors` returns.

        Returns
        -------
        is_other_class : ndarray of bool
            A mask with the shape of `indices`.
        """
        return self.indices.take(self.indices.searchsorted(indices), mode="clip") != indices

    def search(
        self,
        metric: DistanceMetric,
        queries: PointSet,
        k: int,
        skipped_class: int | None = None,
        extra_coordinates: ExtraCoordinateFunction | None = None,
        only_class: int | None = None,
    ) -> KNeighborsResult:
        """Find the nearest neighbors of some rows of this class, in one scan of the source.

        Parameters
        ----------
        metric : DistanceMetric
            The distance to use.
        queries : PointSet
            A subset of `points`.
        k : int
            The number of neighbors.
        skipped_class : int, default=None
            The code of a class whose rows cannot be neighbors.
        extra_coordinates : callable, default=None
            Maps a chunk of the source and its coordinates to one extra coordinate per row.
        only_class : int, default=None
            The code of the only class whose rows can be neighbors. It overrides `skipped_class`.

        Returns
        -------
        neighbors : KNeighborsResult
            `distances` and `ids`, of shape (n_queries, k), nearest first. The ids are source indices.
        """
        queries = queries._replace(ids=self.indices[queries.ids])
        task = partial(_search_chunks, self.space, metric, queries, k, skipped_class, only_class, extra_coordinates)
        return merge_neighbors(self.source.scan("Searching neighbors", task))


def _search_chunks(
    space: FeatureSpace,
    metric: DistanceMetric,
    queries: PointSet,
    k: int,
    skipped_class: int | None,
    only_class: int | None,
    extra_coordinates: ExtraCoordinateFunction | None,
    chunks: Iterable[Chunk],
    thread_pool: ThreadPool,
) -> KNeighborsResult:
    """Return the result of `ClassSubset.search` for the `chunks` of one partition."""

    def load_points(chunk: Chunk) -> PointSet:
        coordinates = space.encode_for_search(chunk.to_values(space.encodings))
        if only_class is not None:
            rows = (chunk.codes == only_class).nonzero()[0]
        elif skipped_class is not None:
            rows = (chunk.codes != skipped_class).nonzero()[0]
        else:
            rows = np.arange(len(chunk.codes))
        extra = NO_EXTRA_COORDINATES if extra_coordinates is None else extra_coordinates(chunk, coordinates)[rows]
        return PointSet(coordinates, rows, rows + chunk.start, extra)

    return find_k_neighbors(metric, queries, (partial(load_points, chunk) for chunk in chunks), k, thread_pool)
