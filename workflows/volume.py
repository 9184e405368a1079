"""An array that knows where it is, and the geometry every step shares."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True)
class Volume:
    """Voxels indexed (i, j, k, ...), and the affine that takes an index to RAS millimetres."""

    data: Array
    affine: Array

    @classmethod
    def load(cls, path: Path | str) -> Volume:
        """Load a file that CrossDx wrote. Users' files go through `reader.read_image`."""
        image = nib.Nifti1Image.from_filename(path)
        return cls(np.asanyarray(image.dataobj), image.affine)

    def save(self, path: Path | str, step: float | None = None) -> str:
        """Write NIfTI and return the absolute path. `step` stores 16-bit multiples of it."""
        if step is not None:
            data = np.rint(self.data / step).clip(-32767, 32767).astype(np.int16)
        else:
            data = self.data.view(np.uint8) if self.data.dtype == bool else self.data
        image = nib.Nifti1Image(data, self.affine)
        image.header.set_xyzt_units("mm")
        image.set_qform(self.affine, code="aligned")
        if step is not None:
            image.header.set_slope_inter(step, 0)
        image.to_filename(path)
        return str(Path(path).absolute())

    @property
    def spacing(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    def with_data(self, data: Array) -> Volume:
        return Volume(data, self.affine)

    def centroid(self) -> Array:
        """The centre of the non-zero voxels, in mm."""
        return np.asarray(self.affine[:3] @ [*ndimage.center_of_mass(self.data > 0), 1])

    def reoriented(self, like: Array | None = None) -> Volume:
        """The same voxels, with the axis order of the affine `like`, or RAS without one."""
        wanted = nib.io_orientation(np.eye(4) if like is None else like)
        change = nib.orientations.ornt_transform(nib.io_orientation(self.affine), wanted)
        affine = self.affine @ nib.orientations.inv_ornt_aff(change, self.data.shape)
        return Volume(nib.apply_orientation(self.data, change), affine)

    def cropped(self, margin_mm: float) -> Volume:
        """The box around the non-zero voxels, with as much of the margin as the grid has."""
        box = bounding_box(self.data, np.ceil(margin_mm / self.spacing).astype(int))
        affine = self.affine @ nib.affines.from_matvec(np.eye(3), [axis.start for axis in box])
        return Volume(self.data[box], affine)

    def strided(self, spacing_mm: float) -> Volume:
        """Every n-th voxel along each axis, for a spacing near `spacing_mm`."""
        i, j, k = np.maximum(1, np.rint(spacing_mm / self.spacing)).astype(int)
        return Volume(self.data[::i, ::j, ::k], self.affine @ np.diag([i, j, k, 1]))

    def blurred_to(self, resolution_mm: float) -> Volume:
        """Smooth just enough that sampling every `resolution_mm` does not alias."""
        fwhm = np.sqrt(np.maximum(resolution_mm**2 - self.spacing**2, 0))
        sigma = fwhm / FWHM_PER_SIGMA / self.spacing
        return self.with_data(ndimage.gaussian_filter(self.data, sigma, output=np.float32))

    def resampled(self, grid: Volume, matrix: Array | None = None, order: int = 1) -> Volume:
        """Sample on `grid`. `matrix` takes points of the grid to points of this volume (RAS mm)."""
        world = grid.affine if matrix is None else matrix @ grid.affine
        to_index = np.linalg.inv(self.affine) @ world
        shape = grid.data.shape[:3]
        data = ndimage.affine_transform(
            self.data, to_index, output_shape=shape, order=order, mode="grid-constant"
        )
        return grid.with_data(data)

    def at(self, points: Array, order: int = 1) -> Array:
        """The values at (3, ...) points in RAS mm, and zero outside the grid."""
        index = nib.affines.apply_affine(np.linalg.inv(self.affine), points.T).T
        return np.asarray(
            ndimage.map_coordinates(self.data, index, order=order, mode="grid-constant")
        )

    def isotropic(self, spacing_mm: float, margin_mm: float) -> Volume:
        """An anti-aliased copy on an upright grid around the non-zero voxels."""
        box = bounding_box(self.data)
        ends = np.meshgrid(*[(axis.start, axis.stop - 1) for axis in box])
        corners = nib.affines.apply_affine(self.affine, np.reshape(ends, (3, 8)).T)
        low, high = corners.min(axis=0) - margin_mm, corners.max(axis=0) + margin_mm
        shape = np.ceil((high - low) / spacing_mm - 1e-3).astype(int) + 1
        grid = Volume(np.empty(shape, bool), nib.affines.from_matvec(np.eye(3) * spacing_mm, low))
        return self.blurred_to(spacing_mm).resampled(grid)


def bounding_box(data: Array, margin: Array | int = 0) -> tuple[slice, ...]:
    """Slices that hold every non-zero voxel, widened by `margin` voxels."""
    used = [np.flatnonzero(data.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(
        slice(max(0, index[0] - extra), index[-1] + 1 + extra)
        for index, extra in zip(used, np.broadcast_to(margin, 3), strict=True)
    )
