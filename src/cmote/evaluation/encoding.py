"""Where the code in a verdict finds the encoder."""

from cmote._preprocessing.table_encoder import TableEncoder

__all__ = ["TableEncoder"]
