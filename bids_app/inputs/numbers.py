"""From the text in cells to numbers, however the locale wrote them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .tables import TableError

THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
THOUSANDS_POINTS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
THOUSANDS_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(?!\d))")


def is_number(cell: str) -> bool:
    """Or a gap where a number would be."""
    cell = THOUSANDS_SPACES.sub("", cell)
    return bool(re.fullmatch(r"[+\-\u2212]?[\d.,]*\d\.?([eE][+-]?\d+)?", cell)) or _is_gap(cell)


def parse_numbers(path: Path, cells: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """Equally long rows as numbers, with NaN for gaps."""
    _check_points(path, cells)
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        flat = [THOUSANDS_SPACES.sub("", cell) for row in cells for cell in row]
        if wrong := next((cell for cell in flat if not is_number(cell)), None):
            raise TableError(path, f"{wrong[:40]!r} is not a number") from None
        marks = {**_comma_meaning(path, flat), 0x2212: "-"}
        try:
            numbers = [np.nan if _is_gap(cell) else float(cell.translate(marks)) for cell in flat]
        except ValueError as error:
            raise TableError(path, f"{error}; save it without thousands separators") from None
        values = np.reshape(numbers, (len(cells), -1))
    return np.where(np.isfinite(values), values, np.nan)


def _check_points(path: Path, cells: Sequence[Sequence[str]]) -> None:
    """5.339 beside 645, and never 5.34, is how much of Europe writes whole numbers."""
    pointed = (cell for row in cells for cell in row if "." in cell)
    if not (first := next(pointed, None)) or not all(
        map(THOUSANDS_POINTS.fullmatch, chain([first], pointed))
    ):
        return
    for column in zip(*cells, strict=True):
        if any("." in cell for cell in column) and any(
            re.fullmatch(r"[1-9]\d{0,2}", c) for c in column
        ):
            raise TableError(
                path, f"in {first!r} the point could mark thousands; save it without separators"
            )


def _is_gap(cell: str) -> bool:
    return cell.casefold().lstrip("+-") in ("", "n/a", "na", "nan", "#n/a", "inf")


def _comma_meaning(path: Path, cells: Sequence[str]) -> dict[int, str]:
    """How to rewrite commas: as decimal points, or not at all where they group thousands."""
    commas = [cell for cell in cells if "," in cell]
    has_points = any("." in cell for cell in cells)
    if not all(map(THOUSANDS.fullmatch, commas)):
        if not has_points:
            return {ord(","): "."}
    elif not commas or has_points or any(cell.count(",") > 1 for cell in commas):
        return {ord(","): ""}
    raise TableError(
        path,
        f"in {commas[0]!r} the comma could mark decimals or thousands; save it with decimal "
        "points and no thousands separators",
    )
