"""The map from template points to scan points, as an ITK composite file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec

from .volume import Array, Volume

# Its own inverse: ITK's world is LPS, and ours is RAS.
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
# Rounding displacements to 1/64 mm shrinks the file to a third.
STEPS_PER_MM = 64
INVERSION_STEPS = 10


@dataclass(frozen=True)
class Transform:
    """A template point x lands on the scan at `matrix` (x + `warp`(x)).

    `matrix` is 4 x 4 in RAS mm. `warp` is (i, j, k, 3), in LPS mm as ITK keeps it.
    """

    matrix: Array
    warp: Volume | None = None

    @classmethod
    def load(cls, path: Path | str) -> Transform:
        """Read what `save` wrote. Not with ITK, whose HDF5 reader is not safe in threads."""
        with h5py.File(path) as file:
            root = file["TransformGroup"]
            affine = root["1/TransformParameters"][:]
            matrix = FLIP @ from_matvec(affine[:9].reshape(3, 3), affine[9:]) @ FLIP
            if "2" not in root:
                return cls(matrix)
            size, origin, spacing, *axes = root["2/TransformFixedParameters"][:].reshape(6, 3)
            vectors = root["2/TransformParameters"][:].reshape(*size[::-1].astype(int), 3)
        placed = FLIP @ from_matvec(np.array(axes) * spacing, origin)
        return cls(matrix, Volume(vectors.swapaxes(0, 2), placed))

    def to_template(self, points: Array) -> Array:
        """Where (3, ...) points of the scan come from. The warp is inverted by damped iteration."""
        goal = apply_affine(np.linalg.inv(self.matrix), points.T).T
        if self.warp is None:
            return np.asarray(goal)
        fields = [
            self.warp.with_data(self.warp.data[..., axis] * FLIP[axis, axis]) for axis in range(3)
        ]
        found = goal.copy()
        for _ in range(INVERSION_STEPS):
            found += 0.6 * (goal - found - np.stack([field.at(found) for field in fields]))
        return np.asarray(found)

    def volume_change(self, grid: Volume) -> Array:
        """How many millilitres of the scan each millilitre of the template stands for."""
        scale = abs(np.linalg.det(self.matrix))
        if self.warp is None:
            return np.full(grid.data.shape, scale)
        vectors = self.warp.data * FLIP.diagonal()[:3]
        slopes = np.stack(np.gradient(vectors, *self.warp.spacing, axis=(0, 1, 2)), axis=-1)
        growth = self.warp.with_data(np.linalg.det(slopes + np.eye(3)) - 1)
        return np.asarray(scale * (1 + growth.resampled(grid).data))

    def save(self, path: Path | str) -> str:
        """Write the composite that ANTs and fMRIPrep use, compressed, which ITK does not do."""
        lps = FLIP @ self.matrix @ FLIP
        parts = [("AffineTransform", np.zeros(3), np.append(lps[:3, :3], lps[:3, 3]))]
        if self.warp is not None:
            placed = FLIP @ self.warp.affine
            spacing = self.warp.spacing
            grid = [self.warp.data.shape[:3], placed[:3, 3], spacing, *placed[:3, :3] / spacing]
            vectors = np.rint(self.warp.data * STEPS_PER_MM) / STEPS_PER_MM
            flat = vectors.transpose(2, 1, 0, 3).ravel().astype(np.float32)
            parts.append(("DisplacementFieldTransform", np.concatenate(grid), flat))
        text = h5py.string_dtype("ascii")
        with h5py.File(path, "w") as file:
            root = file.create_group("TransformGroup")
            root["0/TransformType"] = np.array(["CompositeTransform_double_3_3"], text)
            for number, (kind, fixed, parameters) in enumerate(parts, start=1):
                group = root.create_group(str(number))
                group["TransformType"] = np.array([f"{kind}_double_3_3"], text)
                group["TransformFixedParameters"] = fixed
                group.create_dataset(
                    "TransformParameters", data=parameters, compression=1, shuffle=True
                )
        return str(Path(path).absolute())


def apply_transform(volume: Volume, file: Path | str, grid: Volume, labels: bool = False) -> Volume:
    """Resample a scan onto a template-space `grid` through a written composite."""
    interpolator = sitk.sitkNearestNeighbor if labels else sitk.sitkLinear
    transform = sitk.ReadTransform(str(file))
    return from_itk(sitk.Resample(to_itk(volume), to_itk(grid), transform, interpolator))


def ras_matrix(affine: sitk.AffineTransform) -> Array:
    lps = np.eye(4)
    lps[:3, :3], lps[:3, 3] = (
        np.reshape(affine.GetMatrix(), (3, 3)),
        affine.TransformPoint((0, 0, 0)),
    )
    return np.asarray(FLIP @ lps @ FLIP)


def to_itk(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.data.swapaxes(0, 2), isVector=volume.data.ndim == 4)
    placed = FLIP @ volume.affine
    image.SetOrigin(placed[:3, 3].tolist())
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((placed[:3, :3] / volume.spacing).ravel().tolist())
    return image


def from_itk(image: sitk.Image) -> Volume:
    placed = np.eye(4)
    placed[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    placed[:3, 3] = image.GetOrigin()
    return Volume(sitk.GetArrayFromImage(image).swapaxes(0, 2), FLIP @ placed)
