"""Resolve `sampling_strategy` to target classes and row counts, with imbalanced-learn's semantics.

A class code is an index into `classes` and `counts`.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from cmote._utils.param_validation import CALLABLE, ParamConstraint, is_finite_number, one_of

type SamplingStrategy = str | float | Mapping[Any, int] | Callable[[Any], Mapping[Any, int]]

_MAX_LISTED_CLASSES = 20

_RATIO_OR_COUNTS = ParamConstraint(
    "a ratio in (0, 1], a dict from class to final count, or a callable from y to such a dict",
    lambda value: 0 < value <= 1 if is_finite_number(value) else isinstance(value, Mapping) or callable(value),
)
_PERCENTAGE = ParamConstraint(
    "a percentage of the largest class in (0%, 100%], such as '50%'",
    lambda value: (
        isinstance(value, str) and bool(re.fullmatch(r"(100|\d?\d(\.\d+)?)%", value)) and float(value[:-1]) > 0
    ),
)
_CLASS_LIST = ParamConstraint("a list of classes", lambda value: isinstance(value, list | tuple))
_UNDERSAMPLING_KEYWORDS = one_of("auto", "majority", "not minority", "not majority", "all")

OVERSAMPLING_STRATEGY = one_of("auto", "minority", "not minority", "not majority", "all") | _RATIO_OR_COUNTS
UNDERSAMPLING_STRATEGY = _UNDERSAMPLING_KEYWORDS | _PERCENTAGE | _RATIO_OR_COUNTS
CLEANING_STRATEGY = _UNDERSAMPLING_KEYWORDS | _CLASS_LIST | CALLABLE


def compute_oversampling_counts(strategy: Any, classes: Sequence[Any], counts: Sequence[int]) -> dict[int, int]:
    """Return the number of synthetic rows by class code, for the classes that `strategy` targets."""
    if isinstance(strategy, Mapping):
        target_counts = _validate_target_counts(strategy, classes, counts, is_oversampling=True)
        return {code: target_count - counts[code] for code, target_count in target_counts.items()}
    max_count = max(counts)
    if isinstance(strategy, str):
        codes = select_class_codes(strategy, classes, counts, "not majority")
        return {code: max_count - counts[code] for code in codes}
    min_count = min(counts)
    target_count = int(max_count * strategy)
    if target_count < min_count:
        raise ValueError(
            f"sampling_strategy={strategy} requests {target_count:,} rows in class "
            f"{classes[counts.index(min_count)]!r}, which already has {min_count:,}. "
            f"Raise the ratio above {min_count / max_count:.3g}."
        )
    majority_code = counts.index(max_count)
    return {code: max(target_count - count, 0) for code, count in enumerate(counts) if code != majority_code}


def compute_undersampling_counts(strategy: Any, classes: Sequence[Any], counts: Sequence[int]) -> dict[int, int]:
    """Return the number of rows to keep by class code, for the classes that `strategy` targets."""
    if isinstance(strategy, Mapping):
        return _validate_target_counts(strategy, classes, counts, is_oversampling=False)
    min_count, max_count = min(counts), max(counts)
    if not isinstance(strategy, str):
        target_count = int(min_count / strategy)
        if target_count > max_count:
            raise ValueError(
                f"sampling_strategy={strategy} requests {target_count:,} rows in class "
                f"{classes[counts.index(max_count)]!r}, which has only {max_count:,}. "
                f"Raise the ratio above {min_count / max_count:.3g}."
            )
    elif strategy.endswith("%"):
        target_count = max(round(max_count * float(strategy[:-1]) / 100), 1)
    else:
        return dict.fromkeys(select_class_codes(strategy, classes, counts, "not minority"), min_count)
    codes = select_class_codes("auto", classes, counts, "not minority")
    return {code: min(target_count, counts[code]) for code in codes}


def select_class_codes(
    strategy: str | Iterable[Any], classes: Sequence[Any], counts: Sequence[int], auto: str
) -> list[int]:
    """Return the codes of the classes that a keyword or a list of labels selects. `auto` is what "auto" stands for."""
    if not isinstance(strategy, str):
        return sorted({_get_class_code(label, classes) for label in strategy})
    keyword = auto if strategy == "auto" else strategy
    codes = range(len(counts))
    if keyword == "all":
        return list(codes)
    named_code = counts.index(min(counts) if keyword.endswith("minority") else max(counts))
    return [code for code in codes if code != named_code] if keyword.startswith("not") else [named_code]


def _validate_target_counts(
    strategy: Mapping[Any, Any], classes: Sequence[Any], counts: Sequence[int], is_oversampling: bool
) -> dict[int, int]:
    """Convert a dict from label to final row count into one from class code, sorted by code."""
    target_counts = {_get_class_code(label, classes): target_count for label, target_count in strategy.items()}
    for code, target_count in target_counts.items():
        is_integral = is_finite_number(target_count) and target_count % 1 == 0
        if is_oversampling:
            is_valid = is_integral and target_count >= counts[code]
        else:
            is_valid = is_integral and 0 <= target_count <= counts[code]
        if not is_valid:
            expected = f">= {counts[code]:,}" if is_oversampling else f"from 0 to {counts[code]:,}"
            raise ValueError(
                f"sampling_strategy requests {target_count!r} rows in class {classes[code]!r}, which has "
                f"{counts[code]:,}. The count must be an integer {expected}."
            )
    return {code: int(target_counts[code]) for code in sorted(target_counts)}


def _get_class_code(label: Any, classes: Sequence[Any]) -> int:
    """Return the index of `label` in `classes`, or raise a ValueError that lists the classes."""
    if label not in classes:
        listed_classes = list(classes[:_MAX_LISTED_CLASSES])
        raise ValueError(f"sampling_strategy names the class {label!r}, which is not among {listed_classes}.")
    return classes.index(label)
