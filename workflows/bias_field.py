"""N4 bias field correction (Tustison et al. 2010), with the default settings of ANTs.

ITK fits the spline point by point. Voxels lie on a grid, where the same fit separates into one
small matrix product per axis, so all 200 iterations take a fraction of a second.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline

from .volume import FWHM_PER_SIGMA, Array, Volume, bounding_box

SAMPLE_MM = 4.0
# ANTs spreads its mesh over the field of view. A fixed span keeps necks and padding out of it.
MESH_SPAN_MM = 224.0
MESH_CELLS = (1, 2, 4, 8)
ITERATIONS = 50
BINS = 200
FIELD_FWHM = 0.15
WIENER_NOISE = 0.01


def correct_bias(brain: Volume) -> Volume:
    """Divide a masked image by its N4 field, keeping its overall brightness."""
    field = log_bias_field(brain)
    field -= field[brain.data > 0].mean()
    return brain.with_data(brain.data * np.exp(-field))


def log_bias_field(brain: Volume, span_mm: Array | float = MESH_SPAN_MM) -> Array:
    """The log of the multiplicative field, estimated from the positive voxels."""
    sample = brain.strided(SAMPLE_MM)
    strides = np.rint(sample.spacing / brain.spacing).astype(int)
    inside = sample.data > 0
    corrected = np.log(sample.data[inside], dtype=np.float64)
    positions = [
        ((np.arange(size) - (box.start + box.stop - 1) / 2) * step + 0.5).clip(0, 1)
        for size, box, step in zip(
            brain.data.shape, bounding_box(brain.data), brain.spacing / span_mm, strict=True
        )
    ]
    field = np.zeros(brain.data.shape, np.float32)
    residual = np.zeros(inside.shape)
    for cells in MESH_CELLS:
        knots = np.arange(-3, cells + 4) / cells
        bases = [BSpline.design_matrix(axis, knots, 3).toarray() for axis in positions]
        sampled = [basis[::stride] for basis, stride in zip(bases, strides, strict=True)]
        # Lee, Wolberg and Shin's scattered-data approximation, with its weights split by axis.
        pull = [(basis**3 / (basis**2).sum(axis=1, keepdims=True)).T for basis in sampled]
        support = _along_axes(inside.astype(float), [basis.T**2 for basis in sampled])
        lattice = np.zeros(support.shape)
        for _ in range(ITERATIONS):
            residual[inside] = corrected - _sharpened(corrected)
            update = _along_axes(residual, pull) / np.maximum(support, 1e-300)
            corrected -= _along_axes(update, sampled)[inside]
            lattice += update
        field += _along_axes(lattice.astype(np.float32), [b.astype(np.float32) for b in bases])
    return field


def _along_axes(values: Array, matrices: Sequence[Array]) -> Array:
    """Apply one (new, old) matrix to each of the three axes."""
    for matrix in matrices:
        values = np.tensordot(values, matrix, axes=(0, 1))
    return values


def _sharpened(values: Array) -> Array:
    """Each log intensity's expected true value, once the field's blur is deconvolved."""
    low, width = values.min(), max(np.ptp(values), 1e-6) / (BINS - 1)
    size = 512
    offset = (size - BINS) // 2
    position = (values - low) / width + offset
    lower = position.astype(np.intp)
    share = position - lower
    histogram = np.bincount(lower, 1 - share, size) + np.bincount(lower + 1, share, size)

    sigma = FIELD_FWHM / width / FWHM_PER_SIGMA
    distance = np.fft.fftfreq(size, 1 / size)
    gaussian = np.exp(-0.5 * (distance / sigma) ** 2)
    blur = np.fft.rfft(gaussian / gaussian.sum()).real
    true = np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)).clip(0)

    centres = low + (np.arange(size) - offset) * width
    moment, mass = np.fft.irfft(np.fft.rfft([centres * true, true]) * blur)
    expected = np.divide(moment, mass, out=centres, where=mass > 1e-9)
    return np.asarray(expected[lower] * (1 - share) + expected[lower + 1] * share)
