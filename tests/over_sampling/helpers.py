"""Data and helpers that several oversampling test files use."""

import numpy as np

from tests.data import make_blobs

# Requests enough synthetic rows for every possible (seed, partner) pair to occur.
EXHAUSTIVE_PARAMS = {"sampling_strategy": {1: 20_000}, "scale": False, "random_state": 0}


def get_parent_pairs(sampler):
    """Return the distinct (seed, partner) pairs of a fitted sampler."""
    return set(map(tuple, sampler.parents_.tolist()))


def make_coded_blobs(class_sizes=(600, 80), seed=0):
    """Return a table of two numeric columns followed by two columns of category codes, and its labels."""
    X, y = make_blobs(class_sizes, seed=seed)
    return np.column_stack([X[:, :2], np.round(X[:, 2:]).clip(-1, 2) + 5]), y
