"""The standard space: ICBM 2009a symmetric, on the 181 x 217 x 181 grid of AAL3."""

from __future__ import annotations

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import nibabel as nib
import numpy as np

from .volume import Volume


def packaged(package: str, file: str) -> Path:
    """A data file of an installed package, found without the seconds that importing it takes."""
    return Path(str(distribution(package).locate_file(file)))


@cache
def template(tissue: str = "t1") -> Volume:
    """The skull-stripped `t1` image, or its `gm` or `wm` probability, from 0 to 1."""
    name = f"nilearn/datasets/data/mni_icbm152_{tissue}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(packaged("nilearn", name)).slicer[8:189, 8:225, :181]
    data = image.get_fdata(dtype=np.float32)
    data = data / data.max()
    data.flags.writeable = False
    return Volume(data, image.affine)


def half_resolution_grid() -> Volume:
    """Voxels that each cover 2 x 2 x 2 of the template's."""
    shape = [(size + 1) // 2 for size in template().data.shape]
    affine = template().affine @ nib.affines.from_matvec(2 * np.eye(3), [0.5] * 3)
    return Volume(np.zeros(shape, bool), affine)


@cache
def coarse_template(spacing_mm: float) -> Volume:
    """The template on an upright grid cut to the brain, where registration does its work."""
    return template().cropped(8).isotropic(spacing_mm, margin_mm=3 * spacing_mm)
