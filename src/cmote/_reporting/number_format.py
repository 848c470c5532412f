"""Number formats shared by console output, plots and HTML reports."""

import math

_MIN_P_VALUE = 0.001
_ZERO_TOLERANCE = 1e-9


def format_score(score: float) -> str:
    """Return a metric value with three decimals."""
    return f"{score:.3f}"


def format_p_value(p_value: float) -> str:
    """Return a p-value as "p = 0.012", or as "p < 0.001"."""
    return f"p < {_MIN_P_VALUE}" if p_value < _MIN_P_VALUE else f"p = {p_value:.3f}"


def format_fraction(fraction: float) -> str:
    """Return a percentage with one decimal. A positive fraction is never shown as zero.

    >>> [format_fraction(fraction) for fraction in (0, 0.0001, 0.1234)]
    ['0.0%', '<0.1%', '12.3%']
    """
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def format_percent(fraction: float) -> str:
    """Return a percentage with two significant digits, or with as many as it takes not to round to 100%.

    >>> [format_percent(fraction) for fraction in (0, 0.0000512, 0.0191, 0.09997, 0.724, 0.9996, 1)]
    ['0%', '0.0051%', '1.9%', '10%', '72%', '99.96%', '100%']
    """
    distance_to_bound = min(fraction, 1 - fraction)
    if distance_to_bound < _ZERO_TOLERANCE:
        return f"{fraction:.0%}"
    if fraction < 0.5:
        distance_to_bound = float(f"{fraction:.2g}")  # 0.09997 must not become 10.0%
    decimal_count = math.ceil(-math.log10(100 * distance_to_bound)) + int(fraction < 0.5)
    return f"{fraction:.{max(decimal_count, 0)}%}"
