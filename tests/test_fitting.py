import numpy as np
import pytest

from cmote.fitting import multiply_weights, validate_sample_weight


def test_validate_sample_weight_broadcasts_scalar_and_passes_none():
    np.testing.assert_array_equal(validate_sample_weight(2, 3), np.full(3, 2.0), strict=True)
    assert validate_sample_weight(None, 3) is None


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        ([1, 1], r"has shape \(2,\); expected \(3,\)"),
        ([1, -1, 1], r"got -1\.0 at index 1"),
        ([1, 1, np.nan], "got nan at index 2"),
        ([np.inf, 1, 1], "got inf at index 0"),
        ([0, 0, 0], r"not all zero; got a sum of 0\.0"),
    ],
)
def test_validate_sample_weight_reports_invalid_value(sample_weight, message):
    with pytest.raises(ValueError, match=message):
        validate_sample_weight(sample_weight, 3)


def test_multiply_weights_treats_none_as_unweighted():
    weights = np.array([2.0, 3.0])
    assert multiply_weights(None, None) is None
    assert multiply_weights(weights, None) is weights
    assert multiply_weights(None, weights) is weights
    assert multiply_weights(weights, weights).tolist() == [4, 9]
