"""The version, as a constant: the build runs the package before its metadata exists."""

__version__ = "0.3.0"
