"""Fibre orientation distributions by constrained spherical deconvolution, of one shell or many."""

from __future__ import annotations

import math
import warnings

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.core.sphere import Sphere
from dipy.data import small_sphere
from dipy.reconst.csdeconv import csdeconv
from dipy.reconst.dti import TensorModel
from dipy.reconst.shm import real_sh_descoteaux, sph_harm_ind_list
from scipy import ndimage
from scipy.special import eval_legendre

from ..volume import Array, Volume
from .gradients import B0_LIMIT, Gradients

RESPONSE_VOXELS = 300


def harmonics(directions: Array, order: int) -> Array:
    """(directions, coefficients), in the basis that DIPY's trackers are told to expect."""
    sphere = Sphere(xyz=directions)
    return np.asarray(real_sh_descoteaux(order, sphere.theta, sphere.phi, legacy=False)[0])


def order_of(coefficients: int) -> int:
    return (math.isqrt(8 * coefficients + 1) - 3) // 2


def fibre_orientations(series: Volume, gradients: Gradients, mask: Volume) -> tuple[Volume, Volume]:
    """Harmonic coefficients in voxel axes, where one bundle integrates to 1; and FA."""
    directions, shells = gradients.along(series.affine), gradients.shells
    table = gradient_table(gradients.values, bvecs=directions, b0_threshold=B0_LIMIT)
    signal = series.data[mask.data]
    tensors = TensorModel(table).fit(signal)
    anisotropy = np.nan_to_num(tensors.fa)
    # Noise at the brain's edge, and where there is little signal, passes for anisotropy.
    level = signal[:, shells > 0].mean(axis=1)
    deep = ndimage.binary_erosion(mask.data, iterations=2)[mask.data] & (
        level > 0.5 * np.median(level)
    )
    single = np.argsort(anisotropy * deep)[-min(RESPONSE_VOXELS, max(1, len(signal) // 50)) :]

    weighted = shells > 0
    order = 8 if weighted.sum() >= 30 else 6
    degrees = sph_harm_ind_list(order)[1]
    design = harmonics(directions[weighted], order)
    for shell in np.unique(shells[weighted]):
        cosines = tensors.evecs[single, :, 0] @ directions[shells == shell].T
        response = _response(cosines, signal[single][:, shells == shell], order)
        design[shells[weighted] == shell] *= response[degrees // 2]
    constraint = harmonics(small_sphere.vertices, order)
    constraint *= np.linalg.norm(design[:, 0]) / np.linalg.norm(constraint[:, 0]) * 0.5
    normal = design.T @ design
    coefficients = np.zeros((*mask.data.shape, len(degrees)), np.float32)
    with warnings.catch_warnings(action="ignore"):
        coefficients[mask.data] = [
            csdeconv(voxel, design, constraint, tau=0.1, P=normal)[0]
            for voxel in signal[:, weighted].astype(float)
        ]
    fa = np.zeros(mask.data.shape, np.float32)
    fa[mask.data] = anisotropy
    return mask.with_data(coefficients), mask.with_data(fa)


def _response(cosines: Array, signal: Array, order: int) -> Array:
    """What one bundle does to each even degree, from the signal by angle to its axis."""
    degrees = np.arange(0, order + 1, 2)
    legendre = eval_legendre(degrees, cosines.reshape(-1, 1))
    return np.asarray(np.linalg.lstsq(legendre, signal.ravel())[0] * 4 * np.pi / (2 * degrees + 1))
