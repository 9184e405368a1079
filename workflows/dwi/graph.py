"""The diffusion graph: the T1w graph's steps, and then those that lead to a matrix."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..engine import ScanGraph
from ..errors import ScanError
from ..reader import read_image
from ..registration import rigid_alignment
from ..transform import Transform
from ..volume import Array, Volume, bounding_box
from .correction import correct_motion, correct_shading, denoise, diffusion_mask, mean_of
from .gradients import Gradients, read_gradients
from .orientations import fibre_orientations
from .parcellation import destrieux, from_template
from .tractography import count_edges, track, widened

LEAST_OVERLAP = 0.7
STREAMLINES_TO_SHOW = 1500


class Series(NamedTuple):
    series_file: str
    series_mask_file: str
    gradients: Gradients
    series_notes: tuple[str, ...]


class Corrected(NamedTuple):
    series_file: str
    series_mask_file: str
    gradients: Gradients
    motion_mm: float


class Aligned(NamedTuple):
    series_mask_file: str
    b0_file: str
    to_t1w: Array
    overlap: float


class Orientations(NamedTuple):
    orientations_file: str
    fa_file: str


class Nodes(NamedTuple):
    nodes_file: str
    atlas_name: str
    node_names: tuple[str, ...]


class Counts(NamedTuple):
    counts: Array
    sample: tuple[Array, ...]


def add_diffusion(graph: ScanGraph, corrected: bool, **inputs: object) -> ScanGraph:
    """Extend a T1w graph. A series that is already `corrected` is left as it is."""
    graph.provide(**inputs)
    graph.add(read_series)
    if not corrected:
        graph.add(correct_series)
    for step in (align_to_t1w, estimate_orientations, place_nodes, count_streamlines):
        graph.add(step)
    return graph


def read_series(dwi: str, bval: str, bvec: str) -> Series:
    stored, notes = read_image(Path(dwi), series=True)
    gradients = read_gradients(Path(bval), Path(bvec), stored.affine, stored.data.shape[3])
    series = stored.with_data(stored.data.clip(0)).reoriented()
    mask = diffusion_mask(series, gradients)
    box = bounding_box(mask.data, np.ceil(10 / mask.spacing).astype(int))
    mask = mask.cropped(margin_mm=10)
    return Series(
        mask.with_data(series.data[box]).save("series.nii"), mask.save("mask.nii"), gradients, notes
    )


def correct_series(series_file: str, gradients: Gradients) -> Corrected:
    series, mask = correct_shading(Volume.load(series_file), gradients)
    series, gradients, motion = correct_motion(denoise(series, mask), gradients)
    return Corrected(series.save("corrected.nii"), mask.save("mask.nii"), gradients, motion)


def align_to_t1w(
    series_file: str, series_mask_file: str, gradients: Gradients, brain_file: str
) -> Aligned:
    """`to_t1w` takes points of the series to points of the T1w image, in RAS mm."""
    mask, brain = _mask(series_mask_file), Volume.load(brain_file)
    b0 = mean_of(Volume.load(series_file), gradients.shells == 0)
    matrix = rigid_alignment(b0.with_data(b0.data * mask.data), brain, same_contrast=False)
    inside = brain.resampled(mask, matrix, order=0).data > 0
    overlap = float(2 * (inside & mask.data).sum() / (inside.sum() + mask.data.sum()))
    if overlap < LEAST_OVERLAP:
        raise ScanError(
            f"it does not align with its T1w (the brains overlap by {overlap:.2f}); check that "
            "both are of one whole head"
        )
    # The series' own mask goes by brightness, and loses what shading or distortion has dimmed.
    whole = mask.with_data(mask.data | (inside & (b0.data > 0)))
    return Aligned(whole.save("mask.nii"), b0.save("b0.nii"), matrix, overlap)


def estimate_orientations(
    series_file: str, series_mask_file: str, gradients: Gradients
) -> Orientations:
    orientations, fa = fibre_orientations(
        Volume.load(series_file), gradients, _mask(series_mask_file)
    )
    return Orientations(orientations.save("orientations.nii"), fa.save("fa.nii"))


def place_nodes(
    brain_file: str, transform_file: str, to_t1w: Array, atlas: str | None = None,
    parcellation: str | None = None,
) -> Nodes:  # fmt: skip
    """The regions keep their voxels, and their affine is moved into the series' space."""
    if parcellation:
        regions = destrieux(Path(parcellation))
    else:
        path = Path(atlas) if atlas else None
        regions = from_template(path, Volume.load(brain_file), Transform.load(transform_file))
    nodes = replace(regions.nodes, affine=np.linalg.inv(to_t1w) @ regions.nodes.affine)
    return Nodes(nodes.save("nodes.nii"), regions.name, regions.names)


def count_streamlines(
    orientations_file: str,
    nodes_file: str,
    node_names: tuple[str, ...],
    streamlines: int,
    seed: int,
) -> Counts:
    nodes, size = widened(Volume.load(nodes_file)), len(node_names)
    counts = np.zeros((size, size), np.int64)
    sample: tuple[Array, ...] = ()
    for batch in track(Volume.load(orientations_file), streamlines, seed):
        counts += count_edges(batch, nodes, size)
        sample = sample or tuple(
            line[::2].astype(np.float32) for line in batch[:STREAMLINES_TO_SHOW]
        )
    if not counts.any():
        raise ScanError("no streamline joins two regions; check the atlas and the b-vectors")
    return Counts(counts, sample)


def _mask(file: str) -> Volume:
    mask = Volume.load(file)
    return mask.with_data(mask.data > 0)
