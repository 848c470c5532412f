"""The facts about a fitted model that the console output and the HTML reports show."""

from cmote._classifiers.rare_event.output_columns import get_class_names
from cmote._classifiers.rare_event.predictor import RareEventPredictor
from cmote._reporting.model_summary import ModelSummary


def summarize_model(model: RareEventPredictor) -> ModelSummary:
    """Return the summary of a fitted or loaded model."""
    classes = model.classes_.tolist()
    class_names = get_class_names(classes, model.metadata_)
    importances = dict(zip(model.encoder_.column_names, model.feature_importances_.tolist(), strict=True))
    ranked_features = sorted(model.feature_kinds_, key=lambda name: -importances[name])
    warnings = [] if model.found_signal_ else model.notes_[:1]
    if model.operating_point_.infeasible_goal_message:
        warnings.append(model.operating_point_.infeasible_goal_message)
    return ModelSummary(
        target=model.target_name_ or "y",
        minority_labels=[class_names[classes.index(label)] for label in model.rare_classes_.tolist()],
        row_count=None if model.validation_ is None else model.validation_.row_count,
        goal=model.operating_point_.goal,
        threshold=model.threshold_,
        scores=model.scores_,
        curves=model.curves_,
        validation=model.validation_,
        feature_importances={str(name): importances[name] for name in ranked_features},
        warnings=warnings,
        notes=[note for note in model.notes_ if note not in warnings],
    )
