"""Changing the goal of a fitted model."""

import warnings
from typing import Self

from cmote._classifiers.rare_event.oof_metrics import IntervalEstimate
from cmote._classifiers.rare_event.validation import ValidationRecord, require_validation
from cmote.errors import CmoteWarning
from cmote.metrics._threshold import OperatingPoint


class GoalMixin:
    """Adds `set_goal` to a fitted model."""

    goal: str
    validation_: ValidationRecord | None
    operating_point_: OperatingPoint
    scores_: dict[str, IntervalEstimate]
    notes_: list[str]

    def set_goal(self, goal: str) -> Self:
        """Choose the threshold for another goal, without refitting. The probabilities do not change.

        This updates `goal`, `threshold_`, `operating_point_`, `scores_` and `notes_`, to the values that `fit` would
        have given. A `CmoteWarning` is emitted if no threshold meets `goal`.

        Parameters
        ----------
        goal : str
            Any value of the parameter `goal`, such as "top=2%" or "threshold=0.05".

        Returns
        -------
        self
            The updated model.
        """
        self._check_is_fitted()
        point, scores = require_validation(self.validation_, "set_goal").held_out_scores.apply_goal(goal)
        notes = [note for note in self.notes_ if note != self.operating_point_.infeasible_goal_message]
        self.goal = goal
        self.operating_point_ = point
        self.scores_ = self.scores_ | scores
        self.notes_ = notes
        if point.infeasible_goal_message:
            self.notes_.insert(0, point.infeasible_goal_message)
            warnings.warn(point.infeasible_goal_message, CmoteWarning, stacklevel=2)
        return self

    def _check_is_fitted(self) -> None:
        """Raise if the model is not fitted. A predictor always is."""
