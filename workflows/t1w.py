"""The T1w graph: read, mask, correct, register, resample, check.

Steps write into the current folder, which nipype makes for each, and hand on file names.
"""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from .alignment import Alignment, measure_alignment
from .bias_field import correct_bias
from .brain_mask import brain_mask, is_skull_stripped
from .engine import ScanGraph
from .reader import read_anatomy, read_image
from .registration import Route, register
from .template import half_resolution_grid, template
from .transform import apply_transform
from .volume import Array, Volume

Stripping = Literal["auto", "skip", "force"]
GREY_LEVELS = 1000


class Head(NamedTuple):
    head_file: str
    stored_affine: Array
    voxel_mm: list[float]
    notes: tuple[str, ...]


class Mask(NamedTuple):
    mask_file: str
    brain_file: str
    brain_ml: float
    came_stripped: bool


class Corrected(NamedTuple):
    brain_file: str


class Registered(NamedTuple):
    transform_file: str
    matrix: Array


class Standard(NamedTuple):
    image_file: str
    affine_file: str
    alignment: Alignment


def t1w_graph(
    t1w: Path, folder: Path, route: Route, stripping: Stripping, given_mask: Path | None = None
) -> ScanGraph:
    """With `given_mask`, `t1w` is another pipeline's corrected image, and is only registered."""
    mask = given_mask and str(given_mask)
    graph = ScanGraph(folder, t1w=str(t1w), route=route, stripping=stripping, given_mask=mask)
    graph.add(read_head)
    graph.add(extract_brain)
    if given_mask is None:
        graph.add(remove_bias)
    graph.add(register_brain)
    graph.add(standardise)
    return graph


def read_head(t1w: str) -> Head:
    stored, notes = read_anatomy(Path(t1w))
    head = stored.reoriented()
    return Head(head.save("head.nii"), stored.affine, head.spacing.round(3).tolist(), notes)


def extract_brain(
    head_file: str, stored_affine: Array, stripping: Stripping, given_mask: str | None = None
) -> Mask:
    """The mask goes back on the input file's own grid; the brain stays in RAS order."""
    head = Volume.load(head_file)
    stripped = is_skull_stripped(head) if stripping == "auto" else stripping == "skip"
    if given_mask:
        mask = head.with_data(read_image(Path(given_mask))[0].resampled(head, order=0).data > 0.5)
    else:
        mask = brain_mask(head, stripped)
    return Mask(
        mask.reoriented(like=stored_affine).save("mask.nii.gz"),
        head.with_data(head.data * mask.data).cropped(margin_mm=8).save("brain.nii"),
        float(mask.data.sum() * mask.voxel_ml),
        stripped,
    )


def remove_bias(brain_file: str) -> Corrected:
    return Corrected(correct_bias(Volume.load(brain_file)).save("corrected.nii"))


def register_brain(brain_file: str, route: Route) -> Registered:
    transform = register(Volume.load(brain_file), route)
    return Registered(transform.save("transform.h5"), transform.matrix)


def standardise(brain_file: str, transform_file: str, matrix: Array, route: Route) -> Standard:
    """Resample through the written transform, so that the file is known to give the image."""
    brain = Volume.load(brain_file)
    image = apply_transform(brain, transform_file, template())
    alignment = measure_alignment(brain, matrix, None if route == "affine" else image)
    step = float(np.percentile(brain.data[brain.data > 0], 99)) / GREY_LEVELS
    # Warping makes brains alike in shape. This copy keeps the shape, for the networks to see too.
    linear = brain.blurred_to(2).resampled(half_resolution_grid(), matrix)
    return Standard(
        image.save("standard.nii.gz", step), linear.save("affine.nii.gz", step), alignment
    )
