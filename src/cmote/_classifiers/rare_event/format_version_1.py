"""The schema of version 1 of the model file, which cmote 0.2 wrote, and its migration to version 2."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from cmote._classifiers.rare_event.array_checks import check_indices, check_shapes
from cmote._classifiers.rare_event.feature_steps import (
    FeatureStep,
    IndicatorStep,
    InputStep,
    LinearScoreStep,
    LookupStep,
    ScaleStep,
)
from cmote._classifiers.rare_event.file_fields import (
    BOOLEAN,
    FRACTION,
    NUMBER,
    STRING,
    ArrayStore,
    Field,
    array,
    list_of,
    one_of,
    optional,
    record,
    tagged_union,
)
from cmote._classifiers.rare_event.format_version_2 import (
    CURVE_FIELDS,
    DOCUMENT_FIELDS,
    INDICES,
    MULTIPLIER,
    SCORE_NAMES,
    SETTING_FIELDS,
    VALUES,
    WEIGHTS,
)
from cmote._classifiers.rare_event.network import Network
from cmote._classifiers.rare_event.oof_metrics import EvaluationCurves, IntervalEstimate
from cmote._classifiers.rare_event.stacked_model import BaseModel, ClassEnsemble, Member, StackedModel
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble
from cmote._classifiers.rare_event.vectorizers import MAX_SCALED_MAGNITUDE, NumberVectorizer, Vectorizer
from cmote.metrics._threshold import OperatingPoint

# A category's code is 0 for a missing value, 1 for an unknown value, and 2 or more for a known value.
_RESERVED_CODE_COUNT = 2
_MAX_ONE_HOT_CODES = 18
_MIN_TARGET_ENCODED_CODES = 7


def _make_part(name: str, **fields: Field) -> Field:
    return record(SimpleNamespace, part=one_of(name), **fields)


_BASE_MODEL = tagged_union(
    "part",
    trees=(
        SimpleNamespace,
        {
            "roots": array("<u4"),
            "children": array("<u4", 2),
            "columns": array("<u4"),
            "values": array("<f4"),
            "floor": FRACTION,
            "bias": NUMBER,
        },
    ),
    waves=(
        SimpleNamespace,
        {"slopes": WEIGHTS, "directions": array("<f8", 2), "phases": WEIGHTS, "heights": WEIGHTS, "bias": NUMBER},
    ),
)
# A fold that had only one label saved its rates as float64.
_RATES = Field(
    WEIGHTS.encode, lambda value, store: (array("<f4") if value["type"] == "<f4" else WEIGHTS).decode(value, store)
)
_COMMITTEE = _make_part(
    "committee",
    view=_make_part("view", chosen=optional(INDICES), widths=INDICES, rates=_RATES),
    members=list_of(_BASE_MODEL),
)
_DOCUMENT = record(
    dict,
    **DOCUMENT_FIELDS,
    settings=record(dict, **SETTING_FIELDS),
    scaling=_make_part(
        "scaling",
        centres=VALUES,
        spreads=VALUES,
        means=WEIGHTS,
        deviations=WEIGHTS,
        flagged=INDICES,
        widths=INDICES,
        is_sparse=BOOLEAN,
    ),
    blends=list_of(_make_part("blend", committees=list_of(_COMMITTEE), weights=WEIGHTS, bias=NUMBER)),
    operating_point=record(
        lambda goal, boosts, threshold, shortfall: OperatingPoint(goal, boosts, threshold, shortfall),
        goal=STRING,
        boosts=list_of(MULTIPLIER),
        threshold=optional(FRACTION),
        shortfall=optional(STRING),
    ),
    scores=record(dict, **dict.fromkeys(SCORE_NAMES, list_of(FRACTION))),
    curves=record(EvaluationCurves, **CURVE_FIELDS),
)


def migrate_document(document: Any, store: ArrayStore) -> dict[str, Any]:
    """Validate a version 1 `document`, and return the fields that decoding its version 2 equivalent would give."""
    fields = _DOCUMENT.decode(document, store)
    scaling = fields.pop("scaling")
    vectorizers: list[Vectorizer] = [NumberVectorizer(scaling.spreads)] if scaling.is_sparse else []
    ensembles = [
        ClassEnsemble(
            [_migrate_fold(scaling, fold, blend.weights / len(blend.committees)) for fold in blend.committees],
            float(blend.bias),
        )
        for blend in fields.pop("blends")
    ]
    # 0.2 saved the parameter `goal` even if `set_params` had changed it after `fit`.
    settings = {
        "goal": fields["operating_point"].goal,
        "text_features": None,
        "pos_label": None,
        "allow_resampled": False,
    }
    return fields | {
        "settings": fields["settings"] | settings,
        "model": StackedModel(len(scaling.spreads) + len(scaling.widths), vectorizers, ensembles),
        "scores": {name: IntervalEstimate(*values) for name, values in fields["scores"].items()},
        "validation": None,
        "drift_profile": None,
    }


def _migrate_fold(scaling: SimpleNamespace, fold: SimpleNamespace, weights: np.ndarray) -> Member:
    """Return the member that equals one fold's preprocessing and base models."""
    steps: list[FeatureStep] = []

    def add_step(step: FeatureStep) -> np.ndarray:
        start = sum(previous_step.output_count for previous_step in steps)
        if step.output_count:
            steps.append(step)
        return start + np.arange(step.output_count)

    number_count = len(scaling.spreads)
    chosen = fold.view.chosen
    if chosen is not None:
        check_indices("chosen", chosen, number_count + len(scaling.flagged))
    # Only the chosen sparse columns become features. The linear model reads all of them through a linear score.
    number_inputs = chosen if scaling.is_sparse and chosen is not None else np.arange(number_count)
    numbers = add_step(InputStep(number_inputs))
    categories = add_step(InputStep(number_count + np.arange(len(scaling.widths))))
    check_indices("flagged", scaling.flagged, len(numbers))
    all_numbers = np.append(
        add_step(_make_scale_step(scaling, numbers, number_inputs)),
        add_step(IndicatorStep(numbers[scaling.flagged], np.full(len(scaling.flagged), np.nan))),
    )
    category_steps = _make_category_steps(categories, scaling.widths, fold.view)
    encodings = np.concatenate([np.arange(0), *map(add_step, category_steps)])
    chosen_numbers = all_numbers if scaling.is_sparse or chosen is None else all_numbers[chosen]
    features = np.append(chosen_numbers, encodings)

    models: list[BaseModel] = []
    for part in fold.members:
        if hasattr(part, "roots"):
            models.append(_migrate_trees(part, features))
        elif len(part.heights):
            hidden_weights = part.directions.T
            models.append(
                Network(features, part.slopes, hidden_weights, -part.phases, part.heights, part.bias, "cosine")
            )
        elif scaling.is_sparse:
            score = add_step(LinearScoreStep(part.slopes[:number_count]))
            linear_weights = np.append(1, part.slopes[number_count:])
            models.append(Network.from_linear_model(np.append(score, encodings), linear_weights, part.bias))
        else:
            models.append(Network.from_linear_model(np.append(all_numbers, encodings), part.slopes, part.bias))
    return Member(steps, models, weights)


def _make_scale_step(scaling: SimpleNamespace, features: np.ndarray, inputs: np.ndarray) -> ScaleStep:
    """Return the step that scales `features`, which are copies of the numeric `inputs`."""
    zeros = np.zeros(len(features))
    bounds = zeros - MAX_SCALED_MAGNITUDE, zeros + MAX_SCALED_MAGNITUDE
    if scaling.is_sparse:
        return ScaleStep(features, zeros, scaling.spreads[inputs], zeros, zeros + 1, *bounds)
    return ScaleStep(features, scaling.centres, scaling.spreads, scaling.means, scaling.deviations, *bounds)


def _make_category_steps(features: np.ndarray, code_counts: np.ndarray, view: SimpleNamespace) -> list[FeatureStep]:
    """Return the steps that give the target encodings of the categorical `features`, and their one-hot columns."""
    if not np.array_equal(view.widths, code_counts) or (code_counts < _RESERVED_CODE_COUNT).any():
        raise ValueError(f"widths must be the same in every view, and at least {_RESERVED_CODE_COUNT}")
    check_shapes((sum(code_counts.tolist()),), rates=view.rates)
    columns = np.arange(len(features)).repeat(code_counts)
    codes = np.arange(len(columns)) - (code_counts.cumsum() - code_counts)[columns]
    level_counts = code_counts[columns] - _RESERVED_CODE_COUNT
    encoded_values = np.select([codes == 0, codes == 1], [np.nan, level_counts], codes - _RESERVED_CODE_COUNT)
    is_one_hot = codes < _MAX_ONE_HOT_CODES
    steps: list[FeatureStep] = [IndicatorStep(features[columns[is_one_hot]], encoded_values[is_one_hot])]
    has_table = code_counts >= _MIN_TARGET_ENCODED_CODES
    if has_table.any():
        is_entry = has_table[columns]
        table_indices = (has_table.cumsum() - 1)[columns[is_entry]]
        rates = view.rates[is_entry, None].astype(np.float64)
        steps.insert(0, LookupStep(features[has_table, None], table_indices, encoded_values[is_entry, None], rates))
    return steps


def _migrate_trees(part: SimpleNamespace, features: np.ndarray) -> TreeEnsemble:
    """Return the trees of `part`, whose `values` hold both the thresholds of splits and the values of leaves."""
    check_indices("columns", part.columns, len(features))
    check_shapes((len(part.values), 2), children=part.children)
    is_leaf = part.children[:, 0] == np.arange(len(part.values))
    return TreeEnsemble(
        roots=part.roots,
        children=part.children,
        features=features[part.columns],
        thresholds=np.where(is_leaf, 0, part.values),
        is_missing_right=np.zeros(len(is_leaf), np.uint8),
        values=np.where(is_leaf, part.values, 0),
        probability_floor=part.floor,
        bias=part.bias,
    )
