"""The measurements in docs/. See `python -m benchmarks.speed --help` and `python -m benchmarks.quality --help`."""
