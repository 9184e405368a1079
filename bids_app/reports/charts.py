"""What every chart shares: colours that colour-blind readers can tell apart, and SVG output."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from ..outputs.files import replacing

# Okabe and Ito's.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")


@contextmanager
def chart(path: Path, width: float, height: float) -> Iterator[Figure]:
    style = {
        "axes.prop_cycle": cycler(linestyle=["-", "--", ":", "-."]) * cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "font.size": 9,
        "svg.hashsalt": "crossdx",
        # A label with dollar signs is text, not mathematics.
        "text.parse_math": False,
    }
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        with replacing(path) as partial:
            figure.savefig(partial, metadata={"Date": None})
