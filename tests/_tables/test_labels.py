"""Labels keep their container and dtype, and invalid targets are rejected."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmote import CMOTE
from cmote._tables.labels import check_classes, make_class_array
from tests._tables.helpers import X, y


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: np.array(["ok", "fraud"])[y],
        lambda y: y.astype(bool),
        lambda y: y * 2.0 - 1,
        lambda y: y.astype(np.uint64) + 2**63,
        lambda y: np.array([3, "three"], object)[y],
        lambda y: y.astype("datetime64[D]"),
        lambda y: pd.Series(y, dtype="Int8"),
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pd.Series(pd.Categorical.from_codes(y, ["z", "a", "unused"])),
        lambda y: pd.Categorical.from_codes(y, ["z", "a", "unused"]),
        lambda y: pd.Index(y),
        lambda y: pd.DataFrame({"label": y}),
        lambda y: pl.Series(np.array(["b", "a"])[y], dtype=pl.Enum(["b", "a"])),
        lambda y: pl.DataFrame({"label": y}),
        lambda y: pa.chunked_array([y[:9], y[9:]]),
    ],
)
def test_labels_preserve_container_and_dtype(convert):
    labels = convert(y)
    sampler = CMOTE(random_state=0)
    _, resampled = sampler.fit_resample(X, labels)
    assert type(resampled) is type(labels)
    assert getattr(resampled, "dtype", None) == getattr(labels, "dtype", None)
    assert np.bincount(y[sampler.sample_indices_]).tolist() == [3000, 3000]
    np.testing.assert_array_equal(np.asarray(resampled), np.asarray(labels)[sampler.sample_indices_])


def test_check_classes_rejects_one_class_and_too_many_classes():
    check_classes(range(20), 20)
    check_classes(range(50), 100)
    with pytest.raises(ValueError, match="only one class, 'a'"):
        check_classes(["a"], 100)
    with pytest.raises(ValueError, match="Unknown label type: y has 51 distinct values in 100 rows"):
        check_classes(range(51), 100)


@pytest.mark.parametrize("classes", [[1, 2**63 + 1], [-1, 2**63 + 1], [1, 2**70 + 1], [0.5, 2.0], [False, True]])
def test_class_array_preserves_labels(classes):
    assert list(map(repr, make_class_array(classes).tolist())) == list(map(repr, classes))
