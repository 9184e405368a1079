"""Putting one scan's values on the scale that a model was trained on."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .description import InputSpec
from .grid import Array
from .settings import GridSettings

LANDMARK_SCANS = 200
# Of a shrunk image's bright tissue. Blocks at the mask's edge are mostly background.
TISSUE_LEVEL = 0.2
# Of the mean strength. It keeps a stray streamline to an empty region from counting most.
LEAST_STRENGTH = 0.1


def learn_landmarks(volumes: Sequence[Array] | Array, scratch: Path) -> tuple[float, ...]:
    """Nyul and Udupa's histogram landmarks of a source cohort."""
    import torch
    import torchio

    chosen = np.unique(np.linspace(0, len(volumes) - 1, LANDMARK_SCANS).astype(int))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        paths = [Path(folder, f"{index}.nii") for index in chosen]
        for index, path in zip(chosen, paths, strict=True):
            torchio.ScalarImage(tensor=torch.tensor(volumes[index][:1]).float()).save(path)
        landmarks = torchio.HistogramStandardization.train(
            paths, masking_function=lambda x: (x > TISSUE_LEVEL).numpy(), progress=False
        )
    return tuple(landmarks.tolist())


def normalise(values: Array, spec: InputSpec, grid: GridSettings) -> Array:
    """One scan as the networks take it. It depends on no other scan."""
    if spec.kind == "t1w":
        images = np.stack([_standard_volume(image, spec.landmarks) for image in values])
        return _detail(images, grid.detail_mm / grid.spacing_mm) if grid.detail_mm else images
    if spec.kind == "connectome":
        return _standard_matrix(values, spec.scale, grid.edges)
    # A missing measure takes the source's mean, which favours no class.
    return np.where(np.isnan(values), spec.centre, values).astype(np.float32)


def _standard_volume(volume: Array, landmarks: Sequence[float]) -> Array:
    import torch
    import torchio

    image = torch.tensor(volume).float()[None]
    tissue = image > TISSUE_LEVEL
    matching = torchio.HistogramStandardization({"t1w": np.array(landmarks)})
    subject = torchio.Subject(t1w=torchio.ScalarImage(tensor=image))
    matching.apply_normalization(subject, "t1w", tissue)
    # Extrapolating below the first landmark would give each scan its own background.
    scores = torchio.ZNormalization.znorm(subject["t1w"].data.clamp(min=0), tissue)
    return np.asarray(scores[0])


def _detail(images: Array, sigma: float) -> Array:
    """Scanners differ most in what varies slowly across the head."""
    from scipy.ndimage import gaussian_filter

    return np.asarray(images - gaussian_filter(images, sigma, axes=(1, 2, 3), mode="nearest"))


def _standard_matrix(matrix: Array, scale: str, edges: str) -> Array:
    """Even out the edges' spread, then z-score the matrix. Missing edges get its mean."""
    values = np.array(matrix, np.float64)
    np.fill_diagonal(values, 0)
    if scale == "count" and edges == "relative":
        # Taking out the nodes' strengths also spreads a local artefact along their rows. The
        # lower triangle keeps it in its place, for the maps to find.
        above, below = _z_scores(_over_expected(values)), _z_scores(np.sqrt(values))
        return np.where(np.tri(len(values), dtype=bool), below, above)
    if scale == "count":
        values = np.log2(values + 1) if edges == "published" else np.sqrt(values)
    elif scale == "correlation" and edges == "published":
        values = np.arctanh(values.clip(-0.999, 0.999))
    elif scale == "correlation":
        values = _matrix_log(values)
    return _z_scores(values)


def _z_scores(values: Array) -> Array:
    scores = (values - np.nanmean(values)) / np.nanstd(values)
    return np.asarray(np.nan_to_num(scores), np.float32)


def _over_expected(counts: Array) -> Array:
    """Each count over the product of its two nodes' strengths, which chance would give it.

    How many streamlines reach a region depends on the scanner and on the region's size. Where
    they go from there depends on them less.
    """
    strengths = np.nansum(counts, axis=1)
    strengths += LEAST_STRENGTH * strengths.mean()
    return np.asarray(counts / np.outer(strengths, strengths))


def _matrix_log(correlations: Array) -> Array:
    """Of the correlation matrix plus the identity. It discounts what many nodes have in common."""
    values, vectors = np.linalg.eigh(np.nan_to_num(correlations) + np.eye(len(correlations)))
    logarithm = vectors * np.log1p(values.clip(0)) @ vectors.T
    np.fill_diagonal(logarithm, 0)
    return np.where(np.isnan(correlations), np.nan, logarithm)
