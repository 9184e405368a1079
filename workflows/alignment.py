"""Whether a registered scan really is a whole brain in the template's space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from .template import coarse_template
from .volume import Array, Volume

GRID_MM = 2.0
DETAIL_SIGMA_MM = 8.0
MIN_AFFINE_SCORE = 0.20
MIN_WARPED_SCORE = 0.60
MIN_COVERAGE = 0.96
MAX_STRETCH = 1.45
MAX_TILT_DEGREES = 60


@dataclass(frozen=True)
class Alignment:
    """`affine` and `warped` are detail correlations with the template after each stage.

    `coverage` is the share of the template's brain that the scan has, and `stretch` the ratio of
    the affine's largest scale to its smallest: a slab either leaves a gap or is stretched.
    `tilt` is how far the head was turned, in degrees.
    """

    affine: float
    warped: float | None
    coverage: float
    stretch: float
    tilt: float

    def problem(self) -> str | None:
        """Why the scan fails the check, or None."""
        stages = [("affine", self.affine, MIN_AFFINE_SCORE)]
        if self.warped is not None:
            stages.append(("non-linear", self.warped, MIN_WARPED_SCORE))
        for stage, score, needed in stages:
            if not score >= needed:
                return (
                    f"it does not align with a T1w brain (score {score:.2f} after {stage} "
                    f"registration, {needed:.2f} needed); check that it is a whole T1w head and "
                    "that its header's axes are right"
                )
        if self.coverage < MIN_COVERAGE or self.stretch > MAX_STRETCH:
            return (
                f"it does not hold a whole brain ({self.coverage:.0%} covered after stretching "
                f"by {self.stretch:.2f}); use a scan of the whole head, with the right voxel size"
            )
        if self.tilt > MAX_TILT_DEGREES:
            # Swapped axes can be turned back, but whether they also mirrored it cannot be known.
            return (
                f"it lies {self.tilt:.0f} degrees from upright, so its header's axes are wrong and "
                "left and right are in doubt; convert it again"
            )
        return None


def measure_alignment(brain: Volume, matrix: Array, warped: Volume | None) -> Alignment:
    """Score a masked `brain`, its template-to-scan `matrix` and its image in template space."""
    grid = coarse_template(GRID_MM)
    linear = brain.blurred_to(GRID_MM).resampled(grid, matrix).data
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    detail = None
    if warped:
        detail = _detail_correlation(warped.blurred_to(GRID_MM).resampled(grid).data)
    return Alignment(
        affine=_detail_correlation(linear),
        warped=detail,
        coverage=float((linear[_reference()[0]] > 0).mean()),
        stretch=float(scales.max() / scales.min()),
        tilt=float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1)))),
    )


@cache
def _reference() -> tuple[Array, Array]:
    """The template's eroded mask, and its detail there."""
    data = coarse_template(GRID_MM).data
    core = ndimage.binary_erosion(ndimage.binary_fill_holes(data > 0.1), iterations=3)
    return core, _detail(data)[core]


def _detail(data: Array) -> Array:
    """The image less its local mean. Any bright blob correlates with a brain; its folds do not."""
    inside = (data > 0.1 * np.percentile(data, 99)).astype(np.float32)
    total, weight = (
        ndimage.gaussian_filter(part, DETAIL_SIGMA_MM / GRID_MM, truncate=3)
        for part in (data * inside, inside)
    )
    return np.asarray((data - total / np.maximum(weight, 1e-3)) * inside)


def _detail_correlation(data: Array) -> float:
    core, expected = _reference()
    found = _detail(data)[core]
    return float(np.corrcoef(found, expected)[0, 1]) if found.any() else 0.0
