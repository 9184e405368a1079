"""Reading and checking a diffusion scan's b-values and directions."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import ScanError
from ..volume import Array

B0_LIMIT = 50
SHELL_WIDTH = 100
FEWEST_DIRECTIONS = 15
MAX_TABLE_BYTES = 2**20


@dataclass(frozen=True)
class Gradients:
    """`directions` is (volumes, 3): unit vectors in RAS world axes, and zeros for b=0."""

    values: Array
    directions: Array

    @property
    def shells(self) -> Array:
        """Each volume's shell, numbered from 0 for b=0. Scanners let b vary within a shell."""
        values = np.where(self.values <= B0_LIMIT, -2 * SHELL_WIDTH, self.values)
        levels = np.unique(values)
        starts = levels[1:][np.diff(levels) > SHELL_WIDTH]
        return np.searchsorted(starts, values, side="right")

    def along(self, affine: Array) -> Array:
        """The directions in the voxel axes of an image."""
        return np.asarray(self.directions @ rotation_of(affine))


def rotation_of(affine: Array) -> Array:
    left, _, right = np.linalg.svd(affine[:3, :3])
    return np.asarray(left @ right)


def read_gradients(bval: Path, bvec: Path, affine: Array, volumes: int) -> Gradients:
    """`affine` is that of the image as it is stored, whose voxel axes the b-vectors follow."""
    values, vectors = _numbers(bval).ravel(), _numbers(bvec)
    vectors = vectors.T if len(vectors) == 3 else vectors
    if values.shape != (volumes,) or vectors.shape != (volumes, 3):
        raise ScanError(
            f"it has {volumes} volumes, but {bval.name} has {len(values)} values and {bvec.name} "
            f"{vectors.size / 3:g} vectors; convert it again"
        )
    weighted = values > B0_LIMIT
    if weighted.all():
        raise ScanError(f"it has no b=0 volume (the lowest b in {bval.name} is {values.min():g})")
    lengths = np.linalg.norm(vectors[weighted], axis=1, keepdims=True)
    if not np.isfinite(values).all() or not (abs(lengths - 1) < 0.1).all():
        raise ScanError(
            f"{bvec.name} has vectors that are not of unit length; leave out trace volumes"
        )
    directions = np.zeros((volumes, 3))
    directions[weighted] = vectors[weighted] / lengths
    repeats = np.triu(abs(directions[weighted] @ directions[weighted].T) > 0.999, 1).any(axis=0)
    if (distinct := int((~repeats).sum())) < FEWEST_DIRECTIONS:
        raise ScanError(f"it has {distinct} directions, and tractography needs {FEWEST_DIRECTIONS}")
    # BIDS follows FSL, whose first axis is reversed in an image stored right-handed.
    if np.linalg.det(affine) > 0:
        directions[:, 0] *= -1
    return Gradients(values, directions @ rotation_of(affine).T)


def _numbers(path: Path) -> Array:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError("it is far too large")
        lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        return np.array([line.split() for line in lines if line.strip()], float, ndmin=2)
    except (OSError, ValueError) as error:
        raise ScanError(f"{path.name} is not a table of numbers ({error})") from error
