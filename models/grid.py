"""Between the 1 mm template grid and the coarser box that a network sees. Axes are R, A, S."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .settings import GridSettings

Array = NDArray[Any]
TEMPLATE_SHAPE = (181, 217, 181)
BRAIN_CENTRE = (90, 110, 78)


def _box(grid: GridSettings) -> tuple[slice, ...]:
    box = []
    for extent, centre, limit in zip(grid.box_mm, BRAIN_CENTRE, TEMPLATE_SHAPE, strict=True):
        size = max(1, min(extent, limit) // grid.spacing_mm) * grid.spacing_mm
        start = min(max(0, centre - size // 2), limit - size)
        box.append(slice(start, start + size))
    return tuple(box)


def grid_shape(grid: GridSettings) -> tuple[int, ...]:
    return tuple((axis.stop - axis.start) // grid.spacing_mm for axis in _box(grid))


def volume_shape(grid: GridSettings) -> tuple[int, ...]:
    """Of one scan as a network takes it: (images, R, A, S)."""
    return (len(grid.images), *grid_shape(grid))


def shrink(image: Array, grid: GridSettings) -> Array:
    """The mean of each block of a 1 or 2 mm template-space image, relative to its bright tissue."""
    if image.shape != TEMPLATE_SHAPE:
        image = image.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    small = image[_box(grid)].astype(np.float32)
    for axis, size in enumerate(grid_shape(grid)):
        small = np.add.reduceat(small, np.arange(size) * grid.spacing_mm, axis=axis)
    return np.asarray(small / np.percentile(small[small > 0], 99), np.float32)


def enlarge(small: Array, grid: GridSettings) -> Array:
    """Each value over its block of the template grid, with zeros outside the box."""
    image = np.zeros(TEMPLATE_SHAPE, small.dtype)
    for axis in range(3):
        small = small.repeat(grid.spacing_mm, axis)
    image[_box(grid)] = small
    return image
