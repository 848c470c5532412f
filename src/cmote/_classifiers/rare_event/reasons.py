"""Short descriptions of a row's input values, such as "WheelType is missing"."""

import math
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from cmote._classifiers.rare_event.stacked_model import StackedModel
from cmote._classifiers.rare_event.vectorizers import TextVectorizer
from cmote._preprocessing.feature_spec import FeatureKind
from cmote._preprocessing.ordinal_encoder import OrdinalTableEncoder

_MAX_TERM_COUNT = 3
_SIGNIFICANT_DIGITS = 6


@dataclass
class ValueDescriber:
    """Describes the inputs of `model`, which are the outputs of `encoder`."""

    encoder: OrdinalTableEncoder
    model: StackedModel

    def describe_value(self, input_index: int, value: float, text: str | None, class_code: int, sign: float) -> str:
        """Return the column's name and its `value` or, for free text, the terms of `text` that contribute most.

        `sign` is that of the input's contribution to the class `class_code`.
        """
        column_index = int(self.encoder.feature_indices[input_index])
        name = self.encoder.column_names[column_index]
        name = f"x{name}" if isinstance(self.encoder.column_names, range) else name
        spec = self.encoder.get_feature_spec(column_index)
        if math.isnan(value):
            return f"{name} is missing"
        if spec.levels is not None:
            return (
                f"{name} = {spec.levels[int(value)]}" if value < len(spec.levels) else f"{name} is a rare or new value"
            )
        if text is not None:
            terms = self._select_terms(input_index, text, class_code, sign)
            return f"{name} contains {', '.join(map(repr, terms))}" if terms else f"{name} has {len(text):,} characters"
        if spec.kind == FeatureKind.DATE:
            return f"{name} = {format_timestamp(value)}"
        if spec.kind == FeatureKind.DURATION:
            return f"{name} = {timedelta(seconds=round(value))}"
        if value.is_integer() and abs(value) < 2**53:
            return f"{name} = {int(value) + spec.origin}"
        digit_count = max(_SIGNIFICANT_DIGITS, min(math.ceil(math.log10(abs(value))), 15))
        return f"{name} = {value + spec.origin:.{digit_count}g}"

    @cached_property
    def _term_weights(self) -> dict[int, tuple[TextVectorizer, np.ndarray]]:
        """For each text input, its vectorizer and the weights of its terms for each class."""
        vector_sources = self.model.vector_sources
        weights = [np.zeros(len(vector_sources)) + ensemble.sum_score_weights() for ensemble in self.model.ensembles]
        if len(weights) == 1:
            weights.insert(0, -weights[0])
        lengths = [len(vectorizer.source_inputs) for vectorizer in self.model.vectorizers]
        return {
            vectorizer.input_index: (vectorizer, block)
            for vectorizer, block in zip(
                self.model.vectorizers, np.hsplit(np.array(weights), np.cumsum(lengths)), strict=False
            )
            if isinstance(vectorizer, TextVectorizer)
        }

    def _select_terms(self, input_index: int, text: str, class_code: int, sign: float) -> list[str]:
        """Return the terms of `text` that contribute most in the direction of `sign`, with no word repeated."""
        if input_index not in self._term_weights:
            return []
        vectorizer, class_weights = self._term_weights[input_index]
        terms: list[str] = []
        used_words: set[str] = set()
        for term in vectorizer.rank_terms(text, class_weights[class_code], sign):
            if used_words.isdisjoint(term.split()):
                terms.append(term)
                used_words.update(term.split())
            if len(terms) == _MAX_TERM_COUNT:
                break
        return terms


def format_timestamp(seconds: float) -> str:
    """Return a time in seconds since 1970 as an ISO 8601 date, followed by the time unless that is midnight.

    >>> format_timestamp(86_400), format_timestamp(86_461)
    ('1970-01-02', '1970-01-02 00:01:01')
    """
    return str(np.datetime64(math.floor(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")
