"""The exceptions that this package raises."""

from importlib import import_module
from types import ModuleType


class Error(Exception):
    """The base of them all."""


class StorageError(Error, OSError):
    """A file or object could not be read or written."""


class MissingPathError(StorageError, FileNotFoundError):
    """A path does not exist."""


class NoDumpError(Error):
    """No input holds anything to convert."""


class ConflictError(Error):
    """Converting would drop or change stored rows. `replace=True` does it anyway."""


class BadOutputError(Error):
    """A directory is not an output that this release can open."""


class NotFoundError(Error, LookupError):
    """A name matches no run, table, op or value, or matches several."""


class InvalidOptionError(Error, ValueError):
    """An argument has a value that cannot be used."""


class DamageError(Error):
    """A dump is damaged, and `strict=True`. What was intact has been converted."""


_BY_KIND: dict[str, type[Error]] = {
    "storage": StorageError,
    "missing_path": MissingPathError,
    "no_dump": NoDumpError,
    "conflict": ConflictError,
    "bad_output": BadOutputError,
    "not_found": NotFoundError,
    "invalid_option": InvalidOptionError,
}


def of_kind(kind: str, message: str) -> Error:
    return _BY_KIND.get(kind, Error)(message)


def require(module: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {module}; install it with: pip install {module}", name=module) from error
