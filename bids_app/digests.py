"""Knowing files and settings by their content, which is what lets a run resume."""

from __future__ import annotations

import hashlib
from pathlib import Path


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fingerprint(*parts: object) -> str:
    """A digest of plain values."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()
