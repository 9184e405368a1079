"""Writing transferability and saliency: as images or matrices, as pictures, and by region."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..models.card import RESEARCH_ONLY
from ..models.description import Description
from ..models.grid import Array, enlarge, grid_shape
from ..models.settings import GridSettings
from ..reports.mosaic import Overlay, draw_matrix, draw_mosaic
from ..workflows.atlas import load_atlas
from ..workflows.template import template
from ..workflows.volume import Volume
from .files import replacing, write_json, write_table
from .names import ScanFiles, Stage, sidecar

LEVELS = 1000
LEADING_REGIONS = 8
# A nucleus smaller than this takes the value of one voxel, and would crowd out the real regions.
SMALLEST_LEADER_MM3 = 1000
COLOURS = {"transferability": "cividis", "saliency": "inferno"}
MEANINGS = {
    "transferability": "Entropy of a patch discriminator, in bits: 1 where the two domains cannot "
    "be told apart, 0 where the patch gives its domain away.",
    "saliency": "Gradient times departure from the source's mean, for the predicted class; "
    "positive part, scaled to a peak of 1.",
}


def write_maps(
    files: ScanFiles,
    stage: Stage,
    maps: Mapping[str, Array],
    description: Description,
    atlas: Path | None,
    anatomy: Volume | None = None,
) -> dict[str, list[tuple[str, float]]]:
    """Returns the most salient and the least transferable regions. `anatomy` is the backdrop."""
    spec, grid = description.input, description.settings.grid
    about = {"ModelPredicts": description.predicts, "IntendedUse": RESEARCH_ONLY}
    for measure in MEANINGS.keys() - maps.keys():
        for stale in (files.volume_map(stage, measure), files.matrix_map(stage, measure)):
            stale.unlink(missing_ok=True)
            sidecar(stale).unlink(missing_ok=True)
    for measure, values in maps.items() if spec.kind != "features" else ():
        if spec.kind == "t1w":
            path = files.volume_map(stage, measure)
            _write_volume(
                path, files.figure(stage + measure.title()), measure, values, grid, anatomy
            )
        else:
            path = files.matrix_map(stage, measure)
            write_matrix(path, values, "%.3f")
            draw_matrix(files.figure(stage + measure.title(), "png"), values, COLOURS[measure])
        metadata: dict[str, object] = {"Description": MEANINGS[measure], **about}
        if measure == "transferability":
            metadata["Domains"] = description.map_domains
        write_json(sidecar(path), metadata | ({"Nodes": spec.names} if spec.names else {}))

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
    write_table(files.regions(stage), ["index", "name", *MEANINGS], rows)
    columns = {
        measure: {"Description": f"The region's mean. {text}"} for measure, text in MEANINGS.items()
    }
    write_json(sidecar(files.regions(stage)), about | columns)
    return {
        measure: [
            (names[row], round(float(values[row]), 3))
            for row in sorted(ranked, key=values.__getitem__, reverse=measure == "saliency")
        ][:LEADING_REGIONS]
        for measure, values in means.items()
    }


def write_matrix(path: Path, matrix: Array, number_format: str) -> None:
    with replacing(path) as partial:
        np.savetxt(partial, matrix, number_format, "\t")


def _write_volume(
    path: Path,
    figure: Path,
    measure: str,
    values: Array,
    grid: GridSettings,
    anatomy: Volume | None,
) -> None:
    brain = template().data > 0
    full = template().with_data(enlarge(values, grid) * brain)
    with replacing(path) as partial:
        full.save(partial, step=1 / LEVELS)
    overlay = Overlay(full.data, measure, COLOURS[measure])
    draw_mosaic(figure, anatomy or template(), brain, overlay=overlay)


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
