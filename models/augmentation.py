"""Random views of a batch, made on the training device. Volumes are (scans, images, R, A, S)."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .settings import ViewSettings

CONTROL_POINTS = 5


def augment(batch: Tensor, view: ViewSettings, spacing_mm: float) -> Tensor:
    """A random view of each scan. Connectomes and tables have no geometry, and get only noise."""
    if batch.ndim == 5:
        if view.scale or view.degrees or view.shift_mm or view.elastic_mm:
            batch = warp(batch, draw_warp(batch, view, spacing_mm), spacing_mm)
        if view.flip:
            flipped = torch.rand(len(batch), 1, 1, 1, 1, device=batch.device) < 0.5
            batch = torch.where(flipped, batch.flip(2), batch)
        if view.scanner:
            batch = another_scanner(batch, view.scanner)
    if view.noise:
        # Uniform, of the same SD, is several times cheaper to draw than Gaussian.
        level = view.noise * 3**0.5 * _uniform(batch, *[1] * (batch.ndim - 1)).abs()
        batch = batch + level * _uniform(batch, *batch.shape[1:])
    return batch


def draw_warp(batch: Tensor, view: ViewSettings, spacing_mm: float) -> Tensor:
    """Where each control point samples from, in mm from the centre: (scans, 5, 5, 5, 3)."""
    steps = torch.arange(CONTROL_POINTS, device=batch.device) - CONTROL_POINTS // 2
    axes = [steps * (size - 1) * spacing_mm / 2 for size in batch.shape[2:]]
    points = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
    angles = torch.deg2rad(view.degrees * _uniform(batch, 3, 3)).triu(1)
    matrix = torch.linalg.matrix_exp(angles - angles.mT) * (1 + view.scale * _uniform(batch, 1, 1))
    return (
        torch.einsum("nab,ijkb->nijka", matrix, points)
        + view.shift_mm * _uniform(batch, 1, 1, 1, 3)
        + view.elastic_mm * _uniform(batch, *points.shape)
    )


def warp(batch: Tensor, points: Tensor, spacing_mm: float) -> Tensor:
    """Affine and elastic in one resampling: a cubic spline reproduces an affine exactly."""
    half_extent = (torch.tensor(batch.shape[2:], device=batch.device) - 1) * spacing_mm / 2
    # grid_sample wants coordinates from -1 to 1, last axis first.
    grid = _spline((points / half_extent).flip(-1).movedim(-1, 1), batch.shape[2:]).movedim(1, -1)
    return F.grid_sample(batch, grid, padding_mode="border", align_corners=True)


def another_scanner(batch: Tensor, strength: float) -> Tensor:
    """Blur or sharpen, and change the contrast by a smooth field."""
    blur = strength * (0.2 + 0.6 * _uniform(batch, 1, 1, 1, 1))
    field = 0.4 * _uniform(batch, 1, *[CONTROL_POINTS] * 3) + 0.15 * _uniform(batch, 1, 1, 1, 1)
    gain = _spline((strength * field).exp(), batch.shape[2:])
    return torch.lerp(batch, _blur(batch), blur).mul_(gain)


def _uniform(batch: Tensor, *shape: int) -> Tensor:
    """From -1 to 1, for each scan."""
    return torch.empty(len(batch), *shape, device=batch.device).uniform_(-1, 1)


def _spline(control: Tensor, shape: torch.Size) -> Tensor:
    return _along_axes(control, [_spline_basis(size) for size in shape])


def _blur(images: Tensor) -> Tensor:
    return _along_axes(images, [_binomial(size) for size in images.shape[-3:]])


def _along_axes(values: Tensor, matrices: list[Tensor]) -> Tensor:
    """Apply a (new, old) matrix along each of the last three axes."""
    first, second, third = (matrix.to(values.device) for matrix in matrices)
    values = second @ (values @ third.T)
    return torch.unflatten(first @ values.flatten(-2), -1, values.shape[-2:])


@cache
def _spline_basis(size: int) -> Tensor:
    from scipy.interpolate import BSpline

    knots = np.arange(-4.0, 5.0)
    return torch.tensor(BSpline.design_matrix(np.linspace(-1, 1, size), knots, 3).toarray()).float()


@cache
def _binomial(size: int) -> Tensor:
    index = torch.arange(size)
    kernel = (2.0 - (index[:, None] - index).abs()).clamp(min=0)
    return kernel / kernel.sum(dim=1, keepdim=True)
