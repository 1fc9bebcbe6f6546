"""Turn TensorFlow debugger dumps into Parquet, and find where a NaN began.

>>> ds = tfdbg2parquet.convert("logs/", "out/")
>>> ds.nan()
"""

from ._native import __version__
from .conversion import convert
from .dataset import Dataset, open
from .errors import (
    BadOutputError,
    ConflictError,
    DamageError,
    Error,
    InvalidOptionError,
    MissingPathError,
    NoDumpError,
    NotFoundError,
    StorageError,
)
from .results import Result

__all__ = [
    "BadOutputError",
    "ConflictError",
    "DamageError",
    "Dataset",
    "Error",
    "InvalidOptionError",
    "MissingPathError",
    "NoDumpError",
    "NotFoundError",
    "Result",
    "StorageError",
    "__version__",
    "convert",
    "open",
]
