"""The package's warning category."""


class CmoteWarning(UserWarning):
    """Warning that a method deviated from its definition, or that an input value was changed or reinterpreted.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=CmoteWarning):
    ...     warnings.warn("k_neighbors was lowered", CmoteWarning)
    """
