"""Measure prediction quality and synthetic rows against the peers, whose results are cached."""

from benchmarks.quality import (
    ablation,
    deployment,
    large_tables,
    mixed_tables,
    model,
    oversamplers,
    recommendations,
    rows,
)
from benchmarks.runner import run_benchmarks

DEFAULT_BENCHMARKS = {
    "model": model.benchmark_model,
    "deployment": deployment.benchmark_deployment,
    "mixed_tables": mixed_tables.benchmark_mixed_tables,
    "rows": rows.benchmark_rows,
}
OTHER_BENCHMARKS = {
    "ablation": ablation.benchmark_ablation,
    "oversampler_scores": oversamplers.benchmark_oversamplers,
    "large_tables": large_tables.benchmark_large_tables,
    "subsampling": large_tables.benchmark_subsampling,
    "recommendations": recommendations.benchmark_recommendations,
}

if __name__ == "__main__":
    run_benchmarks(__doc__, DEFAULT_BENCHMARKS | OTHER_BENCHMARKS, list(DEFAULT_BENCHMARKS))
