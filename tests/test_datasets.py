import numpy as np
import pytest

from cmote.datasets import make_imbalance
from tests.data import make_blobs


def test_make_imbalance_passes_kwargs_to_callable_strategy():
    _, y_resampled = make_imbalance(*make_blobs(), sampling_strategy=lambda y, row_count: {1: row_count}, row_count=7)
    assert np.bincount(y_resampled).tolist() == [160, 7]


def test_make_imbalance_requires_sampling_strategy():
    with pytest.raises(ValueError, match="must be a dict"):
        make_imbalance(*make_blobs())
