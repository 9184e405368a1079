"""The one reader of connectomes: any writer's file in, a symmetric matrix with its names out."""

from __future__ import annotations

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ..models.description import MAX_NODES, InputSpec
from ..models.grid import Array
from .connectome_choice import same
from .participants import listing
from .scan import Scan
from .tables import (
    Rows,
    TableError,
    is_number,
    parse_numbers,
    plain,
    read_rows,
    squared,
    without_titles,
)

MOST_MISSING = 0.1
MOST_EMPTY = 0.5
FEWEST_NODES = 4
SCALES = {"count": "counts", "correlation": "correlations", "plain": "unbounded weights"}
MAT_ERRORS = (OSError, ValueError, TypeError, IndexError, NotImplementedError, zlib.error)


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
    matrix, names = _from_mat(path, atlas, measure) if path.suffix == ".mat" else _from_text(path)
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
    if len(named) == 2 and _numbered(named[0]) == _numbered(named[1]):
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


def mat_contents(path: Path) -> dict[tuple[str, str], tuple[int, ...]]:
    """The shape of each (atlas, measure) in a QSIRecon file; nothing if it cannot be read."""
    import scipy.io

    try:
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
    except (*MAT_ERRORS, scipy.io.matlab.MatReadError):
        return {}
    atlases = {
        m[1] for name in shapes if (m := re.fullmatch("atlas_(.+)_region_(ids|labels)", name))
    }
    contents = {}
    for name, shape in shapes.items():
        for atlas in sorted(atlases, key=len, reverse=True):
            if match := re.fullmatch(f"atlas_{re.escape(atlas)}_(.+)_connectivity", name):
                contents[atlas, match[1]] = shape
                break
    labels = (shape for name, shape in shapes.items() if name.endswith("_region_labels"))
    return {} if any(math.prod(shape) > 1000 * MAX_NODES for shape in labels) else contents


def _from_mat(path: Path, atlas: str | None, measure: str | None) -> tuple[Array, tuple[str, ...]]:
    import scipy.io

    shape = mat_contents(path).get((atlas or "", measure or ""))
    if shape is None or len(shape) != 2:
        raise TableError(path, "it is damaged, not fetched, or not a QSIRecon connectivity file")
    _check_size(path, max(shape))
    keys = [f"atlas_{atlas}_{measure}_connectivity", f"atlas_{atlas}_region_labels"]
    try:
        content = scipy.io.loadmat(path, variable_names=keys)
        matrix = np.array(content[keys[0]], np.float64)
        labels = np.ravel(content.get(keys[1], []))
        names = tuple("".join(map(str, np.ravel(label))).strip() for label in labels)
    except MAT_ERRORS as error:
        raise TableError(path, f"it is damaged ({error}); copy it again") from error
    if len(names) not in (0, len(matrix)):
        raise TableError(path, f"it has {len(names)} labels for {len(matrix)} nodes")
    return np.where(np.isfinite(matrix), matrix, np.nan), names


def _from_text(path: Path) -> tuple[Array, tuple[str, ...]]:
    rows = read_rows(path)
    _check_size(path, max(len(rows), *map(len, rows)) - 5)
    if not all(map(is_number, rows[0])):
        rows = without_titles(rows)
    header, index, body = _margins(squared(rows))
    if not body or not body[0]:
        raise TableError(path, "it holds no matrix")
    _check_size(path, len(body))
    matrix = parse_numbers(path, body)
    if header and index and list(map(plain, header)) != list(map(plain, index)):
        places = {plain(name): place for place, name in enumerate(index)}
        if sorted(places) != sorted(map(plain, header)) or len(index) != len(header):
            if _numbered(index):
                return matrix, tuple(header)
            raise TableError(path, "its rows and its columns do not name the same nodes")
        matrix = matrix[[places[plain(name)] for name in header]]
    return matrix, tuple(header or index)


def _margins(rows: Rows) -> tuple[list[str], list[str], Rows]:
    """The names along the top and down the side, where there are any, and the cells within."""
    side = [row[0] for row in rows]
    if not rows[0][-1] and rows[0][:-1] == side[1:]:
        # R leaves the corner out, so that its header is one cell short.
        rows, side = [["", *rows[0][:-1]], *rows[1:]], ["", *side[1:]]
    top = rows[0]

    def worded(cells: Sequence[str]) -> bool:
        return 2 * sum(map(is_number, cells)) < len(cells)

    def counts_up(cells: Sequence[str]) -> bool:
        return _numbered(cells) and list(cells) == sorted(cells, key=int)

    # Numbered nodes: a corner that is no number, and the same distinct numbers on both margins.
    numbered = top[1:] == side[1:] and len(set(top)) == len(top) and not top[0][:1].isdigit()
    numbered = numbered and counts_up(top[1:])
    has_header = worded(top) or numbered or (len(rows) == len(top) + 1 and counts_up(top))
    body = rows[has_header:]
    has_index = worded(side[1:]) or (len(top) == len(body) + 1 and counts_up(side[has_header:]))
    header = top[:-1] if has_index and not top[-1] else top[has_index:]
    index = side[has_header:] if has_index else []
    return header if has_header else [], index, [row[has_index:] for row in body]


def _numbered(names: Sequence[str]) -> bool:
    return all(map(str.isdecimal, names)) and len(set(names)) == len(names)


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


def _check_size(path: Path, nodes: int) -> None:
    if nodes > MAX_NODES:
        raise TableError(path, f"it has more nodes than the limit of {MAX_NODES:,}")
