"""Reasons to refuse a request, each with its exit code."""

from collections.abc import Sequence


class CrossDxError(Exception):
    """A problem the user can fix. The message names the cause and the remedy."""

    exit_code = 65


class InvalidDatasetError(CrossDxError):
    exit_code = 16


class NothingMatchedError(CrossDxError):
    exit_code = 18


class UsageError(CrossDxError):
    exit_code = 64


class DataError(CrossDxError):
    exit_code = 65


class MissingInputError(CrossDxError):
    exit_code = 66


class CannotWriteError(CrossDxError):
    exit_code = 73


def listing(names: Sequence[str], most: int = 8) -> str:
    """Names as a message gives them."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
