"""Writing transferability and saliency: as images or matrices, and as pictures."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..models.card import RESEARCH_ONLY
from ..models.description import Description
from ..models.grid import Array, enlarge
from ..models.settings import GridSettings
from ..reports.mosaic import Overlay, draw_matrix, draw_mosaic
from ..workflows.template import template
from ..workflows.volume import Volume
from .files import replacing, write_json
from .names import ScanFiles, Stage, sidecar
from .regions import write_regions

LEVELS = 1000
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

    columns = {
        measure: {"Description": f"The region's mean. {text}"} for measure, text in MEANINGS.items()
    }
    write_json(sidecar(files.regions(stage)), about | columns)
    return write_regions(files.regions(stage), maps, description, atlas)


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
