"""The data of a comparison result, which the console, plot and HTML renderers read."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cmote.evaluation._dataset import EvaluationDataset
from cmote.evaluation._objective import Objective
from cmote.evaluation._results import CandidateResult
from cmote.model_selection._split import Fold


class Recommendation(NamedTuple):
    """What to fit and whether resampling helps: the `verdict` attribute of the result of `compare`.

    `method`, `classifier`, `code` and `command` are None if no model is recommended.

    Attributes
    ----------
    headline : str
        One sentence that says what to fit.
    reason : str
        The scores behind the recommendation, followed by any warnings about leakage.
    resample : bool
        Whether the recommended method is a sampler.
    method : str or None
        Name of the recommended method.
    classifier : str or None
        Name of the recommended classifier.
    code : str or None
        Python source that fits the recommended candidate on `X` and `y` and assigns it to `model`.
    command : str or None
        The equivalent `cmote fit` or `cmote resample` command, if the table came from a file and there is one.
    helps : bool
        Whether resampling gives a statistically significant improvement.
    resampling : str
        A sentence that explains `helps`.
    """

    # The field names are the keys of "verdict" in the JSON output.
    headline: str
    reason: str
    resample: bool = False
    method: str | None = None
    classifier: str | None = None
    code: str | None = None
    command: str | None = None
    helps: bool = False
    resampling: str = ""

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [f"{self.headline} {self.reason}", self.resampling, self.command, self.code]))


@dataclass(repr=False)
class BaseComparisonResult:
    """The fields and ranking methods of `ComparisonResult`, which documents them and adds the output methods."""

    objective: Objective
    seed: int
    results: list[CandidateResult]
    verdict: Recommendation
    notes: list[str]
    folds: list[Fold]
    dataset: EvaluationDataset = field(compare=False)

    @property
    def metric(self) -> str:
        """Name of the metric that ranks the candidates."""
        return self.objective.metric

    def is_recommended(self, result: CandidateResult) -> bool:
        """Return whether `result` is the recommended candidate."""
        return (result.method, result.classifier) == (self.verdict.method, self.verdict.classifier)

    def rank_results(self) -> list[CandidateResult]:
        """Return all results from best to worst."""
        return sorted(self.results, key=self.objective.get_sort_key, reverse=True)

    def get_top_results(self, count: int) -> list[CandidateResult]:
        """Return the best `count` results that have a score, plus the recommended one if it ranks lower."""
        scored = [result for result in self.rank_results() if result.get_signed_score(self.metric) > float("-inf")]
        return [result for rank, result in enumerate(scored) if rank < count or self.is_recommended(result)]

    def format_status(self, result: CandidateResult) -> str:
        """Return a label that says whether `result` is recommended, stopped early or misses the goal; else ""."""
        if self.is_recommended(result):
            return "recommended"
        if result.fold_count < len(self.folds):
            return f"stopped after {result.fold_count} folds"
        return "" if self.objective.is_goal_met(result) else "misses the goal"

    def is_excluded(self, result: CandidateResult) -> bool:
        """Return whether `result` is not recommended and either stopped early or misses the goal."""
        if self.is_recommended(result):
            return False
        return result.fold_count < len(self.folds) or not self.objective.is_goal_met(result)
