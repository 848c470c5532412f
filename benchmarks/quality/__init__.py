"""Benchmarks of prediction quality and of synthetic rows."""
