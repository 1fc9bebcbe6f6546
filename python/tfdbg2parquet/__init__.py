"""Turn TensorFlow debugger dumps into Parquet, and find where a NaN began.

>>> ds = tfdbg2parquet.convert("logs/", "out/")
>>> ds.nan()
"""

from ._native import __version__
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

# The command starts through this file too, and would spend longer importing these than converting a small dump.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .conversion import convert
    from .dataset import Dataset, open
    from .results import Result
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        module = {"convert": "conversion", "Dataset": "dataset", "open": "dataset", "Result": "results"}.get(name)
        if module is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{module}", __name__), name)

    def __dir__() -> list[str]:
        return __all__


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
