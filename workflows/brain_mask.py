"""Brain extraction with deepbet, and recognising scans that have had it done."""

from __future__ import annotations

from functools import cache
from typing import Any

import fill_voids
import numpy as np

from .errors import ScanError
from .volume import Array, Volume

# A generously masked brain stays under 2.2 litres, and a tightly cropped adult head is over 2.8.
LARGEST_BRAIN_ML = 2400
SMALLEST_BRAIN_ML = 300
# deepbet works at 256 cubed by default; 192 gives the same Dice for a third of the time.
NETWORK_SHAPE = (192, 192, 192)


def is_skull_stripped(head: Volume) -> bool:
    """Whether everything that is not background would fit inside a skull."""
    coarse = head.strided(3)
    return bool(_foreground(coarse).sum() * coarse.voxel_ml < LARGEST_BRAIN_ML)


def brain_mask(head: Volume, stripped: bool) -> Volume:
    """The brain of an RAS-ordered image. A stripped image keeps the mask it came with."""
    mask = _foreground(head) if stripped else _deepbet(head.data)
    if (volume := mask.sum() * head.voxel_ml) < SMALLEST_BRAIN_ML:
        raise ScanError(f"only {volume:.0f} ml of brain was found; check that it is a whole head")
    return head.with_data(mask)


def _foreground(head: Volume) -> Array:
    # Not simply above zero: resampling a stripped image leaves faint ripples around it.
    level = 0.01 * np.percentile(head.strided(3).data, 99.5)
    return np.asarray(fill_voids.fill(head.data > level), bool)


@cache
def _extractor() -> Any:
    from deepbet.bet import BrainExtraction

    return BrainExtraction(no_gpu=True)


def _deepbet(data: Array) -> Array:
    import torch

    extractor = _extractor()
    try:
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            probability = extractor.run_model(np.array(data, order="C"), shape=NETWORK_SHAPE)
        return np.asarray(extractor.postprocess(probability > 0.5), bool)
    except (AssertionError, ValueError) as error:
        raise ScanError("no brain was found in it; check that it is a T1w head") from error
