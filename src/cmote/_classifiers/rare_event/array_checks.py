"""Consistency checks for the arrays of a model, which may come from a corrupt file."""

import numpy as np


def check_shapes(expected_shape: tuple[int, ...], **arrays: np.ndarray) -> None:
    """Raise ValueError unless each of `arrays` has `expected_shape`."""
    for name, array in arrays.items():
        if array.shape != expected_shape:
            raise ValueError(f"{name} has shape {array.shape}; expected {expected_shape}")


def check_indices(name: str, indices: np.ndarray, stop: int) -> None:
    """Raise ValueError unless all `indices` are in `range(stop)`."""
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise ValueError(f"{name} must be in [0, {stop}); got {indices.min()} to {indices.max()}")


def check_positive(**arrays: np.ndarray) -> None:
    """Raise ValueError unless all values of `arrays` are greater than 0."""
    for name, array in arrays.items():
        if not (array > 0).all():
            raise ValueError(f"{name} must be positive; got {array.min()}")
