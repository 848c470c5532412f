import numpy as np
import pytest

from cmote._neighbors.kd_tree import LEFT_CHILD, START, STOP, build_layout

ROW_COUNT = 3000
LEAF_SIZE = 16


def get_leaves(layout):
    return [layout.order[node[START] : node[STOP]] for node in layout.nodes if not node[LEFT_CHILD]]


@pytest.mark.parametrize(
    "column",
    [np.zeros(ROW_COUNT), np.arange(ROW_COUNT) == 7, 0.97 ** np.arange(ROW_COUNT), np.arange(ROW_COUNT) % 3],
    ids=["constant", "one outlier", "geometric", "periodic"],
)
def test_leaves_partition_the_rows(column):
    leaves = get_leaves(build_layout(column.astype(np.float32)[:, None], 1, 1.0, LEAF_SIZE))
    assert all(1 <= len(leaf) <= LEAF_SIZE for leaf in leaves)
    np.testing.assert_array_equal(np.sort(np.concatenate(leaves)), np.arange(ROW_COUNT))


def test_leaves_do_not_mix_the_values_of_a_binary_column():
    rng = np.random.default_rng(0)
    coordinates = np.column_stack([0.1 * rng.random(ROW_COUNT), rng.random(ROW_COUNT) < 0.3]).astype(np.float32)
    leaves = get_leaves(build_layout(coordinates, 2, 1.0, LEAF_SIZE))
    assert all(np.ptp(coordinates[leaf, 1]) == 0 for leaf in leaves)
