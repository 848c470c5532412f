"""Access to the samplers of smote-variants."""

import logging
from functools import cache
from unittest.mock import patch

import numpy as np
lazy import smote_variants


@cache
def get_smote_variants_class(name: str) -> type:
    # Its dependency metric-learn imports stable_cumsum, which scikit-learn 1.10 removed. No measured sampler calls it.
    with patch("sklearn.utils.extmath.stable_cumsum", np.cumsum, create=True):
        sampler_class = getattr(smote_variants, name)
    logging.getLogger("smote_variants").setLevel(logging.ERROR)
    return sampler_class
