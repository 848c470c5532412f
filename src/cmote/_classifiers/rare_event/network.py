"""A linear model with one optional hidden layer."""

from dataclasses import dataclass

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_shapes

# Only models from version 1 files use the cosine, which they computed in float32.
ACTIVATIONS = {
    "relu": lambda values: np.maximum(values, 0),
    "cosine": lambda values: np.cos(values.astype(np.float32)).astype(np.float64),
}


@dataclass
class Network:
    """Log-odds of ``bias + linear_weights @ x + output_weights @ activation(hidden_weights @ x + hidden_biases)``."""

    features: np.ndarray  # the rows of the feature table that form x
    linear_weights: np.ndarray  # (n_features,)
    hidden_weights: np.ndarray  # (n_units, n_features)
    hidden_biases: np.ndarray  # (n_units,)
    output_weights: np.ndarray  # (n_units,)
    bias: float
    activation: str = "relu"

    def __post_init__(self) -> None:
        check_shapes(self.features.shape, linear_weights=self.linear_weights)
        check_shapes(self.hidden_biases.shape, output_weights=self.output_weights)
        check_shapes((len(self.hidden_biases), len(self.features)), hidden_weights=self.hidden_weights)
        self.hidden_weights = np.ascontiguousarray(self.hidden_weights)  # the layout determines the summation order

    @classmethod
    def from_linear_model(cls, features: np.ndarray, weights: np.ndarray, bias: float) -> Network:
        """Return a network without hidden units."""
        return cls(features, weights, np.empty((0, len(features))), np.empty(0), np.empty(0), bias)

    def predict_log_odds(self, table: np.ndarray) -> np.ndarray:
        """Return the log-odds for each column of the feature `table`."""
        values = table[self.features]
        activations = ACTIVATIONS[self.activation](self.hidden_weights @ values + self.hidden_biases[:, None])
        return self.bias + self.linear_weights @ values + self.output_weights @ activations

    def compute_contributions(self, table: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-odds at the origin, and the integrated gradients from there, in the shape of `table`.

        With one hidden layer, the integral over each unit is its secant slope.
        """
        activate = ACTIVATIONS[self.activation]
        values = table[self.features]
        unit_inputs = self.hidden_weights @ values
        base_activations = activate(self.hidden_biases)
        changes = activate(unit_inputs + self.hidden_biases[:, None]) - base_activations[:, None]
        slopes = compute_secant_slopes(changes, unit_inputs)
        gradients = self.linear_weights[:, None] + (self.hidden_weights.T * self.output_weights) @ slopes
        contributions = np.zeros(table.shape)
        contributions[self.features] = values * gradients
        return self.bias + float(self.output_weights @ base_activations), contributions


def compute_secant_slopes(output_changes: np.ndarray, input_changes: np.ndarray) -> np.ndarray:
    """Return `output_changes / input_changes`, or 0 where the input changed by no more than rounding error."""
    return output_changes / np.where(np.abs(input_changes) > 1e-12, input_changes, np.inf)
