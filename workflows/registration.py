"""Registration of a masked, bias-corrected brain to the template: Greedy, or ANTs SyN."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import nibabel as nib
import numpy as np
import picsl_greedy
import SimpleITK as sitk

from .errors import ScanError
from .template import coarse_template, template
from .transform import Transform, from_itk, ras_matrix, to_itk
from .volume import Array, Volume

Route = Literal["greedy", "syn", "affine"]
AFFINE_MM = 4.0
WARP_MM = 2.0
RIGID_MM = 3.0
# One thread and a fixed seed: Greedy's result changes with either.
GREEDY = "-d 3 -V 0 -threads 1 -seed 1 -i fixed moving"
CORRELATION = "-m NCC 2x2x2"


def register(brain: Volume, route: Route) -> Transform:
    """The transform that brings `brain` into the template's space."""
    brain = brain.with_data(brain.data / np.percentile(brain.data[brain.data > 0], 99))
    if route == "syn":
        return _syn(brain)
    smooth = brain.blurred_to(WARP_MM)
    matrix = _greedy_affine(brain)
    if route == "affine":
        return Transform(matrix)
    fixed = coarse_template(WARP_MM)
    warp = _greedy(
        picsl_greedy.GreedyFloat3D(),
        f"{CORRELATION} -n 40x30x8 -s 1.5vox 0.5vox",
        fixed=to_itk(fixed),
        moving=to_itk(smooth.resampled(fixed, matrix)),
    )
    return Transform(matrix, fixed.with_data(_finite(from_itk(warp).data)))


def rigid_alignment(fixed: Volume, moving: Volume, same_contrast: bool) -> Array:
    """The matrix from points of `fixed` to points of `moving`, two images of one head.

    With the same contrast they are volumes of one series, and start as they lie. Otherwise both
    are masked, and may lie anywhere.
    """
    fixed, moving = (
        side.with_data(side.data / side.data.max()).isotropic(RIGID_MM, margin_mm=0)
        for side in (fixed, moving)
    )
    shift, moving = (np.eye(4), moving) if same_contrast else _centred_on(fixed, moving)
    options = f"{CORRELATION} -n 20x10" if same_contrast else "-m NMI -n 40x30 -search 200 20 5"
    images = {"fixed": to_itk(fixed), "moving": to_itk(moving)}
    rigid = _greedy(picsl_greedy.Greedy3D(), f"-a -dof 6 -ia-identity {options}", **images)
    return _finite(shift @ rigid)


def _centred_on(fixed: Volume, moving: Volume) -> tuple[Array, Volume]:
    shift = nib.affines.from_matvec(np.eye(3), moving.centroid() - fixed.centroid())
    return shift, Volume(moving.data, np.linalg.inv(shift) @ moving.affine)


def _greedy_affine(brain: Volume) -> Array:
    fixed = coarse_template(AFFINE_MM)
    shift, moving = _centred_on(fixed, brain.isotropic(AFFINE_MM, margin_mm=12))
    images = {"fixed": to_itk(fixed), "moving": to_itk(moving)}
    session = picsl_greedy.Greedy3D()
    # Without a rigid search first, a head tilted by 30 degrees can fail without a sign.
    search = "-n 30x0 -ia-identity -search 200 30 5"
    _greedy(session, f"{CORRELATION} -a -dof 6 {search}", "rigid", **images)
    return _finite(shift @ _greedy(session, f"{CORRELATION} -a -dof 12 -n 60x30 -ia rigid"))


def _greedy(session: Any, options: str, output: str = "result", **images: sitk.Image) -> Any:
    try:
        with _silence(), open(os.devnull, "w") as sink:
            command = f"{GREEDY} {options} -o {output}"
            session.execute(command, out=sink, err=sink, **images, **{output: None})
    except RuntimeError as error:
        raise ScanError(f"registration failed ({error}); check that it is a T1w head") from error
    return session[output]


def _syn(brain: Volume) -> Transform:
    """ANTsPy's default SyN. Its seed and thread count come from the worker's environment."""
    import ants

    with tempfile.TemporaryDirectory(dir=".") as folder:
        fixed = ants.image_read(template().save(f"{folder}/fixed.nii"))
        # An upright copy, since ITK refuses sheared axes.
        moving = ants.image_read(brain.isotropic(1.0, margin_mm=8).save(f"{folder}/moving.nii"))
        result = ants.registration(fixed, moving, "SyN", outprefix=f"{folder}/")
        warp_file, affine_file = result["fwdtransforms"]
        affine = sitk.AffineTransform(sitk.ReadTransform(affine_file))
        warp = sitk.ReadImage(warp_file)
    # SyN's finest level is 2 mm, so the coarser grid loses nothing.
    warp = sitk.Resample(warp, to_itk(coarse_template(WARP_MM)))
    return Transform(_finite(ras_matrix(affine)), from_itk(warp))


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ScanError("registration found no overlap with the template; check that it is a head")
    return values


@contextmanager
def _silence() -> Iterator[None]:
    """Greedy's optimiser prints from C whatever its verbosity."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with open(os.devnull, "w") as sink:
        for descriptor in saved:
            os.dup2(sink.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
