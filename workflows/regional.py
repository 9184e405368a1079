"""Regional measures of a preprocessed scan, for methods that take a table."""

from __future__ import annotations

import numpy as np

from .atlas import Atlas
from .transform import Transform
from .volume import Array, Volume


def regional_measures(image: Volume, transform: Transform, atlas: Atlas) -> dict[str, float]:
    """Each region's volume in the scan's own space, and its brightness relative to the brain's."""
    nodes, intensity = atlas.nodes.strided(2), image.strided(2).data
    millilitres = transform.volume_change(nodes) * nodes.voxel_ml

    def totals(values: Array | None) -> Array:
        weights = None if values is None else values.ravel()
        return np.bincount(nodes.data.ravel(), weights, len(atlas.names) + 1)[1:]

    brightness = totals(intensity) / totals(None).clip(1) / np.median(intensity[intensity > 0])
    measures = {"ml": totals(millilitres), "brightness": brightness}
    return {
        f"{number}_{measure}": float(value)
        for measure, values in measures.items()
        for number, value in zip(atlas.numbers, values, strict=True)
    }
