"""Cross-validated comparison of resampling methods, and quality checks of synthetic rows."""

lazy from cmote.evaluation._audit import audit
lazy from cmote.evaluation._compare import compare

__all__ = ["audit", "compare"]
