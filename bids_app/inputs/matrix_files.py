"""A matrix and its nodes' names, from delimited text or from QSIRecon's MATLAB file."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..models.description import MAX_NODES
from ..models.grid import Array
from .numbers import is_number, parse_numbers
from .tables import Rows, TableError, plain, read_rows, squared, without_titles

MAT_ERRORS = (OSError, ValueError, TypeError, IndexError, NotImplementedError, zlib.error)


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


def read_mat(path: Path, atlas: str | None, measure: str | None) -> tuple[Array, tuple[str, ...]]:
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


def read_delimited(path: Path) -> tuple[Array, tuple[str, ...]]:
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
            if are_numbered(index):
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
        return are_numbered(cells) and list(cells) == sorted(cells, key=int)

    # Numbered nodes: a corner that is no number, and the same distinct numbers on both margins.
    numbered = top[1:] == side[1:] and len(set(top)) == len(top) and not top[0][:1].isdigit()
    numbered = numbered and counts_up(top[1:])
    has_header = worded(top) or numbered or (len(rows) == len(top) + 1 and counts_up(top))
    body = rows[has_header:]
    has_index = worded(side[1:]) or (len(top) == len(body) + 1 and counts_up(side[has_header:]))
    header = top[:-1] if has_index and not top[-1] else top[has_index:]
    index = side[has_header:] if has_index else []
    return header if has_header else [], index, [row[has_index:] for row in body]


def are_numbered(names: Sequence[str]) -> bool:
    return all(map(str.isdecimal, names)) and len(set(names)) == len(names)


def _check_size(path: Path, nodes: int) -> None:
    if nodes > MAX_NODES:
        raise TableError(path, f"it has more nodes than the limit of {MAX_NODES:,}")
