"""Maps as one mean a region: of an atlas for volumes, and of a node or a measure otherwise."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..models.description import Description
from ..models.grid import Array, enlarge, grid_shape
from ..models.settings import GridSettings
from ..workflows.atlas import load_atlas
from .files import write_table

LEADING_REGIONS = 8
# A nucleus smaller than this takes the value of one voxel, and would crowd out the real regions.
SMALLEST_LEADER_MM3 = 1000


def write_regions(
    path: Path, maps: Mapping[str, Array], description: Description, atlas: Path | None
) -> dict[str, list[tuple[str, float]]]:
    """Returns the most salient and the least transferable regions."""
    spec, grid = description.input, description.settings.grid
    if spec.kind == "t1w":
        numbers, names, places, regions = _region_index(grid, atlas)
        sizes = np.bincount(regions, minlength=len(names))
        ranked = np.flatnonzero(sizes >= min(SMALLEST_LEADER_MM3, sizes.max()))
        means = {
            measure: np.bincount(regions, np.append(0, values)[places], len(names)) / sizes
            for measure, values in maps.items()
        }
    else:
        numbers, ranked = tuple(range(1, spec.shape[0] + 1)), np.arange(spec.shape[0])
        names = spec.names or tuple(f"node {number}" for number in numbers)
        means = {
            measure: values.reshape(len(names), -1).mean(axis=1) for measure, values in maps.items()
        }
    rows = (
        {
            "index": number,
            "name": name,
            **{key: round(float(v[row]), 4) for key, v in means.items()},
        }
        for row, (number, name) in enumerate(zip(numbers, names, strict=True))
    )
    write_table(path, ["index", "name", "transferability", "saliency"], rows)
    return {
        measure: [
            (names[row], round(float(values[row]), 3))
            for row in sorted(ranked, key=values.__getitem__, reverse=measure == "saliency")
        ][:LEADING_REGIONS]
        for measure, values in means.items()
    }


@lru_cache(maxsize=2)
def _region_index(
    grid: GridSettings, path: Path | None
) -> tuple[tuple[int, ...], tuple[str, ...], Array, Array]:
    """The regions and, for each labelled voxel, its place in the grid (from 1) and its region."""
    atlas = load_atlas(path)
    shape = grid_shape(grid)
    places = enlarge(np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape), grid)
    labelled = atlas.nodes.data > 0
    return atlas.numbers, atlas.names, places[labelled], atlas.nodes.data[labelled] - 1
