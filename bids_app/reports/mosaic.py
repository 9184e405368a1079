"""One scan's pictures: slices through a volume, with an outline or a map on top, or a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import imsave

from ..outputs.files import replacing
from ..workflows.volume import Array, Volume, bounding_box

# (axis cut, place along the brain): sagittal, coronal, then axial from below.
CUTS = ((0, 0.45), (1, 0.45), (2, 0.2), (2, 0.4), (2, 0.57), (2, 0.75))
OUTLINE_COLOUR = "#ffb000"
MARGIN_MM = 14


@dataclass(frozen=True)
class Overlay:
    values: Array
    label: str
    colours: str
    limits: tuple[float, float] = (0, 1)


def draw_mosaic(
    path: Path,
    anatomy: Volume,
    brain: Array,
    outlines: tuple[Array, ...] = (),
    overlay: Overlay | None = None,
) -> None:
    """`anatomy` is in RAS order; `brain` frames the cuts, and every array shares its grid."""
    tight = bounding_box(brain)
    frame = bounding_box(brain, np.rint(MARGIN_MM / anatomy.spacing).astype(int))
    extent = np.array(anatomy.data[frame].shape) * anatomy.spacing
    brightest = 1.1 * np.percentile(anatomy.data[tight][::2, ::2, ::2], 99)
    widths = [extent[1 if axis == 0 else 0] for axis, _ in CUTS]
    figure = Figure(figsize=(13, 2.5), facecolor="black")
    right = 0.93 if overlay else 1
    grid = {"left": 0, "right": right, "bottom": 0.02, "top": 0.98, "wspace": 0.02}
    panels = figure.subplots(1, len(CUTS), width_ratios=widths, gridspec_kw=grid)
    for panel, (axis, place) in zip(panels, CUTS, strict=True):
        index = int(tight[axis].start + place * (tight[axis].stop - tight[axis].start))
        cut: tuple[slice | int, ...] = (*frame[:axis], index, *frame[axis + 1 :])
        across, up = np.delete(anatomy.spacing, axis)
        style = {"origin": "lower", "aspect": up / across, "interpolation": "bilinear"}
        panel.imshow(anatomy.data[cut].T, cmap="gray", vmin=0, vmax=brightest, **style)
        for outline in outlines:
            if outline[cut].any():
                panel.contour(outline[cut].T, [0.5], colors=OUTLINE_COLOUR, linewidths=0.7)
        if overlay:
            values = np.where(brain[cut], overlay.values[cut], np.nan).T
            low, high = overlay.limits
            shown = panel.imshow(
                values, cmap=overlay.colours, vmin=low, vmax=high, alpha=0.65, **style
            )
        _mark_sides(panel, "PA" if axis == 0 else "LR")
    if overlay:
        bar = figure.colorbar(shown, cax=figure.add_axes((0.94, 0.1, 0.012, 0.8)))
        bar.set_label(overlay.label, color="white")
        bar.ax.tick_params(colors="white")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100, pil_kwargs={"quality": 88})


def draw_matrix(
    path: Path, matrix: Array, colours: str, limits: tuple[float, float] = (0, 1)
) -> None:
    """One pixel an edge. The page enlarges it and adds the colour bar."""
    with replacing(path) as partial:
        imsave(partial, matrix, *limits, cmap=colours)


def draw_streamlines(path: Path, streamlines: Sequence[Array]) -> None:
    """Three projections of (points, 3) RAS lines, each coloured by how long it is."""
    lengths = np.array([len(line) for line in streamlines])
    figure = Figure(figsize=(13, 4), facecolor="black")
    views = (([0, 1], "LR"), ([0, 2], "LR"), ([1, 2], "PA"))
    for panel, (axes, sides) in zip(figure.subplots(1, 3), views, strict=True):
        lines = [line[:, axes] for line in streamlines]
        panel.add_collection(LineCollection(lines, array=lengths, cmap="cividis", linewidths=0.4))
        panel.set_aspect("equal")
        panel.autoscale()
        _mark_sides(panel, sides)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def _mark_sides(panel: Axes, sides: str) -> None:
    for x, side in zip((0.12, 0.88), sides, strict=True):
        panel.text(x, 0.03, side, color="white", ha="center", transform=panel.transAxes)
    panel.set_axis_off()
