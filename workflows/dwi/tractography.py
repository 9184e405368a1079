"""Seeded probabilistic tracking, and counting streamlines between regions."""

from __future__ import annotations

from collections.abc import Iterator

import nibabel as nib
import numpy as np
from dipy.data import default_sphere
from dipy.tracking.stopping_criterion import ThresholdStoppingCriterion
from dipy.tracking.tracker import probabilistic_tracking
from scipy import ndimage

from ..errors import ScanError
from ..volume import Array, Volume
from .orientations import harmonics, order_of

# Of the peak of a single bundle.
LEAST_AMPLITUDE = 0.2
LENGTH_MM = (15, 250)
MOST_DEGREES = 36
# Keeps a streamline out of the dip between two crossing fibres, and so on its own.
LEAST_SHARE_OF_PEAK = 0.3
SEEDS_AT_ONCE = 10_000
REACH_MM = 4.0


def track(orientations: Volume, count: int, seed: int) -> Iterator[list[Array]]:
    """Batches of streamlines, each (points, 3) in RAS mm, until there are `count`."""
    coefficients = orientations.data.astype(float)
    basis = harmonics(default_sphere.vertices, order_of(coefficients.shape[3]))
    # Without the first coefficient, which tissue that has no fibres has too.
    peaks = np.stack([(plane[..., 1:] @ basis[:, 1:].T).max(axis=-1) for plane in coefficients])
    limit = LEAST_AMPLITUDE * np.percentile(peaks[coefficients[..., 0] > 0], 99)
    voxels = np.argwhere(peaks > limit)
    # DIPY steps along voxel axes, so it tracks on an upright grid, which is turned afterwards.
    upright = np.diag([*orientations.spacing, 1])
    to_world = orientations.affine @ np.linalg.inv(upright)
    random = np.random.default_rng(seed)
    while count > 0:
        chosen = voxels[random.integers(len(voxels), size=SEEDS_AT_ONCE)]
        # Start along any fibre of the voxel, so that the weaker of two crossing ones is seeded too.
        odds = (coefficients[tuple(chosen.T)] @ basis.T).clip(0) ** 4
        draw = random.random((len(odds), 1)) * odds.sum(axis=1, keepdims=True)
        starts = default_sphere.vertices[(odds.cumsum(axis=1) >= draw).argmax(axis=1)]
        found = probabilistic_tracking(
            (chosen + random.uniform(-0.5, 0.5, chosen.shape)) * orientations.spacing,
            ThresholdStoppingCriterion(peaks, limit), upright, seed_directions=starts,
            sh=coefficients, basis_type="descoteaux07", legacy=False, sphere=default_sphere,
            step_size=orientations.spacing.min() / 2, max_angle=MOST_DEGREES,
            min_len=LENGTH_MM[0], max_len=LENGTH_MM[1], pmf_threshold=LEAST_SHARE_OF_PEAK,
            nbr_threads=1, random_seed=1 + seed % 2**16,
        )  # fmt: skip
        batch = [line @ to_world[:3, :3].T + to_world[:3, 3] for line in found][:count]
        if len(batch) < min(count, SEEDS_AT_ONCE // 100):
            raise ScanError("almost no streamline could be tracked; check its b-vectors")
        count -= len(batch)
        yield batch


def widened(nodes: Volume) -> Volume:
    """Streamlines stop short of the cortex, so each region claims what lies within reach of it."""
    distance, nearest = ndimage.distance_transform_edt(
        nodes.data == 0, sampling=nodes.spacing, return_indices=True
    )
    return nodes.with_data(nodes.data[tuple(nearest)] * (distance <= REACH_MM))


def count_edges(streamlines: list[Array], nodes: Volume, size: int) -> Array:
    """A symmetric (size, size) matrix. `nodes` numbers its regions from 1."""
    ends = np.array([line[[0, -1]] for line in streamlines])
    places = nib.affines.apply_affine(np.linalg.inv(nodes.affine), ends)
    regions = ndimage.map_coordinates(nodes.data, places.T, order=0, mode="grid-constant")
    counts = np.zeros((size + 1, size + 1), np.int64)
    np.add.at(counts, tuple(regions), 1)
    np.fill_diagonal(counts, 0)
    return np.asarray((counts + counts.T)[1:, 1:])
