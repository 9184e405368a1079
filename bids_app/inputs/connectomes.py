"""The one reader of connectomes: any writer's file in, a symmetric matrix with its names out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import listing
from ..models.description import InputSpec
from ..models.grid import Array
from .connectome_choice import same
from .matrix_files import are_numbered, read_delimited, read_mat
from .scan import Scan
from .tables import TableError, plain

MOST_MISSING = 0.1
MOST_EMPTY = 0.5
FEWEST_NODES = 4
SCALES = {"count": "counts", "correlation": "correlations", "plain": "unbounded weights"}


@dataclass(frozen=True)
class Connectome:
    """`matrix` has a zero diagonal, since writers disagree on it, and NaN for missing edges."""

    matrix: Array
    names: tuple[str, ...]

    @property
    def scale(self) -> Literal["count", "correlation", "plain"]:
        low, high = np.nanmin(self.matrix), np.nanmax(self.matrix)
        if max(-low, high) <= 1.001:
            return "correlation"
        return "count" if low >= 0 and high >= 5 else "plain"


def read_connectome(path: Path, atlas: str | None = None, measure: str | None = None) -> Connectome:
    """`atlas` and `measure` pick from a QSIRecon file that holds many."""
    matrix, names = (
        read_mat(path, atlas, measure) if path.suffix == ".mat" else read_delimited(path)
    )
    if matrix.shape[0] != matrix.shape[1] or len(matrix) < FEWEST_NODES:
        raise TableError(
            path, f"it has {len(matrix)} rows of {matrix.shape[1]}, not a square matrix"
        )
    if twice := [name for name, count in Counter(map(plain, names)).items() if count > 1]:
        raise TableError(path, f"it has two nodes called {twice[0]!r}")
    np.fill_diagonal(matrix, 0)
    upper, lower = np.triu(matrix), np.tril(matrix).T
    halves = [half for half in (upper, lower) if np.nan_to_num(half).any()]
    if not halves:
        raise TableError(path, "it has no edges")
    upper = np.mean(halves, axis=0)
    return Connectome(upper + upper.T, names)


def conform(scan: Scan, connectome: Connectome, spec: InputSpec) -> tuple[Array, list[str]]:
    """The matrix in the model's node order, and notes on it. Another kind of matrix is refused."""
    path, matrix, size = scan.path, connectome.matrix, spec.shape[0]
    for what, theirs, ours in (
        ("atlas", scan.atlas, spec.atlas),
        ("measure", scan.measure, spec.measure),
    ):
        if theirs and ours and not same(theirs, ours):
            raise TableError(path, f"its {what} is {theirs}, and the model's is {ours}")
    # Fisher's z looks like a correlation in one scan and not in the next, but never like counts.
    if (connectome.scale == "count") != (spec.scale == "count") or (
        connectome.scale == "plain" and spec.scale == "correlation"
    ):
        raise TableError(
            path, f"its values look like {SCALES[connectome.scale]}, not {SCALES[spec.scale]}"
        )
    notes = []
    named = [names for names in (connectome.names, spec.names) if names]
    if len(named) == 2 and are_numbered(named[0]) == are_numbered(named[1]):
        matrix = _by_name(path, connectome, spec.names)
    elif len(matrix) != size:
        raise TableError(path, f"it has {len(matrix)} nodes, and the model's atlas has {size}")
    elif not (scan.atlas and spec.atlas):
        notes.append("Neither atlas nor node names could be checked; the order is taken on trust.")
    off_diagonal = ~np.eye(size, dtype=bool)
    missing = (np.isnan(matrix) | ~off_diagonal).all(axis=1)
    empty = ~np.nan_to_num(matrix).any(axis=1)
    if spec.scale != "count":
        # No real signal correlates with nothing, so zeros mark a parcel without coverage.
        missing = empty
        matrix = np.where(np.logical_or.outer(missing, missing) & off_diagonal, np.nan, matrix)
    gaps = np.isnan(matrix).sum() / off_diagonal.sum()
    if missing.mean() > MOST_MISSING or gaps > 2 * MOST_MISSING or empty.mean() > MOST_EMPTY:
        raise TableError(
            path,
            f"{empty.sum()} of its {size} nodes are missing or have no edge, and {gaps:.0%} of its "
            f"edges are missing; at most {MOST_MISSING:.0%} of nodes may be missing",
        )
    if gaps:
        notes.append(
            f"{missing.sum()} nodes and {gaps:.1%} of edges are missing, and were filled in."
        )
    return matrix, notes


def _by_name(path: Path, connectome: Connectome, wanted: Sequence[str]) -> Array:
    places = {plain(name): place for place, name in enumerate(connectome.names)}
    known = set(map(plain, wanted))
    if others := [name for name in connectome.names if plain(name) not in known]:
        raise TableError(path, f"it has nodes that the model's atlas lacks: {listing(others, 3)}")
    padded = np.pad(connectome.matrix, (0, 1), constant_values=np.nan)
    order = [places.get(plain(name), -1) for name in wanted]
    matrix = padded[np.ix_(order, order)]
    np.fill_diagonal(matrix, 0)
    return matrix
