"""Masking, denoising, and bias and motion correction of a diffusion series, (i, j, k, volumes)."""

from __future__ import annotations

import numpy as np
from dipy.denoise.localpca import mppca
from dipy.segment.mask import median_otsu
from scipy import ndimage

from ..bias_field import log_bias_field
from ..errors import ScanError
from ..registration import rigid_alignment
from ..volume import Array, Volume
from .gradients import Gradients

# Of a voxel. A smaller movement is within the estimate's error, and resampling it only blurs.
LEAST_MOVEMENT = 0.25
HEAD_RADIUS_MM = 60


def mean_of(series: Volume, chosen: Array) -> Volume:
    return series.with_data(series.data[..., chosen].mean(axis=3))


def diffusion_mask(series: Volume, gradients: Gradients) -> Volume:
    """From the weighted volumes, in which the eyes and the scalp are dark."""
    weighted = mean_of(series, gradients.shells > 0).data
    radius = max(1, round(6 / series.spacing.mean()))
    labels, count = ndimage.label(median_otsu(weighted, median_radius=radius, numpass=1)[1])
    if not count:
        raise ScanError("no brain was found in its diffusion-weighted volumes")
    largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    return series.with_data(ndimage.binary_fill_holes(ndimage.binary_dilation(largest)))


def correct_shading(series: Volume, gradients: Gradients) -> tuple[Volume, Volume]:
    """The series divided by the N4 field of its weighted volumes, and its mask.

    The deep brain is far from the coil. Left dark, it falls out of the mask, and its fibres are
    too faint to track. So the field is fitted again once the first has brought it in.
    """
    mask = diffusion_mask(series, gradients)
    for _ in range(2):
        weighted = mean_of(series, gradients.shells > 0)
        field = log_bias_field(weighted.with_data(weighted.data * mask.data))
        gain = np.exp(field[mask.data].mean() - field)
        series = series.with_data(series.data * gain[..., None])
        mask = diffusion_mask(series, gradients)
    return series, mask


def denoise(series: Volume, mask: Volume) -> Volume:
    """Marchenko-Pastur PCA, in the smallest cube that has more voxels than there are volumes."""
    radius = max(1, int(np.ceil((series.data.shape[3] ** (1 / 3) - 1) / 2)))
    with np.errstate(invalid="ignore"):  # It divides by zero outside the mask.
        denoised = mppca(series.data, mask=mask.data, patch_radius=radius, suppress_warning=True)
    return series.with_data(np.where(mask.data[..., None], denoised, series.data))


def correct_motion(series: Volume, gradients: Gradients) -> tuple[Volume, Gradients, float]:
    """Align each volume to the mean of its shell, and turn its direction with it.

    Also gives the largest movement, in mm. Shells differ in contrast too much to be compared
    volume by volume, and are interleaved in time, so their means are taken to agree.
    """
    shells = gradients.shells
    means = {shell: mean_of(series, shells == shell) for shell in np.unique(shells)}
    data, directions, largest = series.data.copy(), gradients.directions.copy(), 0.0
    centre = means[0].centroid()
    points = np.column_stack([centre + HEAD_RADIUS_MM * np.eye(3), np.ones(3)]).T
    for index, shell in enumerate(shells):
        if (shells == shell).sum() == 1:
            continue
        volume = series.with_data(series.data[..., index])
        matrix = rigid_alignment(means[shell], volume, same_contrast=True)
        movement = float(np.linalg.norm(matrix @ points - points, axis=0).max())
        largest = max(largest, movement)
        if movement > LEAST_MOVEMENT * series.spacing.min():
            data[..., index] = volume.resampled(volume, matrix, order=3).data.clip(0)
            directions[index] = directions[index] @ matrix[:3, :3]
    return series.with_data(data), Gradients(gradients.values, directions), largest
