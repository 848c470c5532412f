"""Transfer of fitted state between estimator objects."""


def copy_fitted_attributes(source: object, destination: object) -> None:
    """Set on `destination` every instance attribute of `source` whose name ends in an underscore."""
    for name, value in vars(source).items():
        if name.endswith("_"):
            setattr(destination, name, value)
