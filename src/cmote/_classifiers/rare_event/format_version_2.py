"""The schema of version 2 of the model file, as described in docs/model-format.md.

Every later release must read these files, so no key or tag below may change. Each key is also the name of a constructor
parameter: to rename one, pass `record` a function that translates it.
"""

from cmote._classifiers.rare_event.feature_steps import (
    ARITHMETIC_OPERATIONS,
    CALENDAR_PARTS,
    ArithmeticStep,
    CalendarStep,
    IndicatorStep,
    InputStep,
    LinearScoreStep,
    LookupStep,
    ScaleStep,
)
from cmote._classifiers.rare_event.file_fields import (
    BOOLEAN,
    COUNT,
    FRACTION,
    JSON_OBJECT,
    NUMBER,
    STRING,
    array,
    dict_of,
    list_of,
    one_of,
    optional,
    record,
    scalar,
    tagged_union,
)
from cmote._classifiers.rare_event.network import ACTIVATIONS, Network
from cmote._classifiers.rare_event.oof_metrics import EvaluationCurves, IntervalEstimate
from cmote._classifiers.rare_event.stacked_model import ClassEnsemble, Member, StackedModel
from cmote._classifiers.rare_event.tree_ensemble import TreeEnsemble
from cmote._classifiers.rare_event.validation import FoldSummary, HeldOutScores, LearnerSummary, ValidationRecord
from cmote._classifiers.rare_event.vectorizers import NumberVectorizer, TextVectorizer
from cmote.metrics._threshold import OperatingPoint

SCORE_NAMES = ("flagged", "precision", "recall", "f1", "base_rate", "average_precision", "roc_auc", "brier")

LABEL = scalar("a string, a number or a boolean", lambda value: type(value) in (str, int, float, bool))
COLUMN_SELECTION = scalar(
    "null, a column or a list of columns",
    lambda value: all(type(item) not in (list, dict) for item in (value if type(value) is list else [value])),
)
MULTIPLIER = scalar("a finite number >= 0", lambda value: type(value) in (int, float) and 0 <= value < float("inf"))
INDICES = array("<i8")
WEIGHTS = array("<f8")
VALUES = array("<f8", is_weight=False)

_VECTORIZER = tagged_union(
    "kind",
    text=(TextVectorizer, {"input_index": COUNT, "term_hashes": array("<u4"), "inverse_frequencies": WEIGHTS}),
    numbers=(NumberVectorizer, {"scales": VALUES}),
)
_STEP = tagged_union(
    "kind",
    input=(InputStep, {"inputs": INDICES}),
    linear_score=(LinearScoreStep, {"weights": WEIGHTS}),
    calendar=(CalendarStep, {"features": INDICES, "part": one_of(*CALENDAR_PARTS)}),
    arithmetic=(ArithmeticStep, {"features": array("<i8", 2), "operation": one_of(*ARITHMETIC_OPERATIONS)}),
    indicator=(IndicatorStep, {"features": INDICES, "values": array("<f8", is_weight=False, allows_nan=True)}),
    lookup=(
        LookupStep,
        {
            "features": array("<i8", 2),
            "table_indices": INDICES,
            "keys": array("<f8", 2, is_weight=False, allows_nan=True),
            "values": array("<f8", 2),
        },
    ),
    scale=(
        ScaleStep,
        {
            "features": INDICES,
            "centers": VALUES,
            "scales": VALUES,
            "means": WEIGHTS,
            "deviations": WEIGHTS,
            "lower_bounds": WEIGHTS,
            "upper_bounds": WEIGHTS,
        },
    ),
)
_BASE_MODEL = tagged_union(
    "kind",
    trees=(
        TreeEnsemble,
        {
            "roots": array("<u4"),
            "children": array("<u4", 2),
            "features": array("<u4"),
            "thresholds": VALUES,
            "is_missing_right": array("|u1"),
            "values": WEIGHTS,
            "probability_floor": FRACTION,
            "bias": NUMBER,
        },
    ),
    network=(
        Network,
        {
            "features": INDICES,
            "linear_weights": WEIGHTS,
            "hidden_weights": array("<f8", 2),
            "hidden_biases": WEIGHTS,
            "output_weights": WEIGHTS,
            "bias": NUMBER,
            "activation": one_of(*ACTIVATIONS),
        },
    ),
)
_MEMBER = record(Member, steps=list_of(_STEP), models=list_of(_BASE_MODEL), weights=WEIGHTS)
_LEARNER_SUMMARY = record(LearnerSummary, name=STRING, weight=NUMBER, average_precision=FRACTION, roc_auc=FRACTION)
_VALIDATION = record(
    ValidationRecord,
    method=one_of("stratified", "grouped", "forward"),
    time_column=optional(STRING),
    group_column=optional(STRING),
    is_time_inferred=BOOLEAN,
    class_counts=list_of(COUNT),
    folds=list_of(
        record(
            FoldSummary,
            train_count=COUNT,
            test_count=COUNT,
            positive_count=COUNT,
            test_start=optional(STRING),
            test_end=optional(STRING),
            base_rate=FRACTION,
            average_precision=FRACTION,
            roc_auc=FRACTION,
        )
    ),
    learners=list_of(_LEARNER_SUMMARY),
    baseline=_LEARNER_SUMMARY,
    excluded_columns=dict_of(STRING),
    cmote_version=STRING,
    seed=COUNT,
    data_hash=STRING,
    held_out_scores=record(
        HeldOutScores,
        log_odds=array("<f4", 2),
        class_codes=array("<u4"),
        weights=WEIGHTS,
        folds=array("|u1"),
        groups=array("<u4"),
        class_priorities=WEIGHTS,
    ),
)
_INTERVAL = record(IntervalEstimate, value=FRACTION, low=FRACTION, high=FRACTION)

# The fields that are the same in version 1.
SETTING_FIELDS = {
    "goal": STRING,
    "random_state": optional(COUNT),
    "categorical_features": COLUMN_SELECTION,
    "carry": COLUMN_SELECTION,
    "keep": COLUMN_SELECTION,
}
DOCUMENT_FIELDS = {
    "format": STRING,
    "version": COUNT,
    "classes": list_of(LABEL),
    "class_type": STRING,
    "rare_classes": list_of(COUNT),
    "encoder": JSON_OBJECT,  # validated by `OrdinalTableEncoder.from_dict`
    "target_name": optional(STRING),
    "notes": list_of(STRING),
    "found_signal": BOOLEAN,
    "feature_importances": WEIGHTS,
    "metadata": JSON_OBJECT,
}
CURVE_FIELDS = {"hits": WEIGHTS, "called": WEIGHTS, "predicted": WEIGHTS, "observed": WEIGHTS}

DOCUMENT = record(
    dict,
    **DOCUMENT_FIELDS,
    settings=record(
        dict, **SETTING_FIELDS, text_features=COLUMN_SELECTION, pos_label=optional(LABEL), allow_resampled=BOOLEAN
    ),
    model=record(
        StackedModel,
        input_count=COUNT,
        vectorizers=list_of(_VECTORIZER),
        ensembles=list_of(record(ClassEnsemble, members=list_of(_MEMBER), bias=NUMBER)),
    ),
    operating_point=record(
        OperatingPoint,
        goal=STRING,
        class_multipliers=list_of(MULTIPLIER),
        threshold=optional(FRACTION),
        infeasible_goal_message=optional(STRING),
    ),
    scores=record(dict, **dict.fromkeys(SCORE_NAMES, _INTERVAL)),
    curves=record(EvaluationCurves, **CURVE_FIELDS, thresholds=optional(WEIGHTS), total=optional(NUMBER)),
    validation=optional(_VALIDATION),
    drift_profile=optional(JSON_OBJECT),  # validated by `DriftProfile.from_dict`
)
