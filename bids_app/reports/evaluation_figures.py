"""The evaluation's charts: intervals, ROC curves and calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from ..evaluation.scoring import TRIVIAL, Name, Stored, title
from ..models.grid import Array
from ..outputs.names import FolderFiles
from .charts import COLOURS, chart

MOST_CURVES = 7


def draw_evaluation(
    files: FolderFiles,
    stored: Mapping[Name, Stored],
    labels: Array,
    classes: Sequence[str],
    metrics: Sequence[Mapping[str, Any]],
) -> None:
    for name in ("intervals", "ablations", "roc", "calibration"):
        files.figure(name).unlink(missing_ok=True)
    overall = {((r["method"], r["variant"]), r["metric"]): r for r in metrics if r["class"] is None}
    methods = [name for name in stored if name[1] is None]
    ablated = [name for name in stored if any(other[1] and other[0] == name[0] for other in stored)]
    for figure, names in (("intervals", methods), ("ablations", ablated)):
        if names:
            _draw_intervals(files.figure(figure), names, overall, len(classes))
    learned = [name for name in methods if name[0] not in TRIVIAL]
    learned.sort(
        key=lambda name: (
            name[0] not in ("source-only", "cda", "tat"),
            -overall[name, "AUC"]["value"],
        )
    )
    known = labels < len(classes)
    if len(set(labels[known])) > 1:
        curves = {
            title(name): stored[name].probabilities[:, known] for name in learned[:MOST_CURVES]
        }
        _draw_curves(files, curves, labels[known], classes)


def _draw_intervals(
    path: Path,
    names: Sequence[Name],
    rows: Mapping[tuple[Name, str], Mapping[str, Any]],
    classes: int,
) -> None:
    with chart(path, 9, 1 + 0.25 * len(names)) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        measures = (("AUC", "AUC", 0.5), ("balanced_accuracy", "balanced accuracy", 1 / classes))
        for panel, (metric, label, chance) in zip(panels, measures, strict=True):
            for place, name in enumerate(names):
                row, colour = rows[name, metric], "grey" if name[0] in TRIVIAL else COLOURS[0]
                panel.plot([row["ci_low"], row["ci_high"]], [place, place], "-", color=colour)
                panel.plot(row["value"], place, "o", color=colour, ms=5)
            panel.axvline(chance, color="black", linestyle=":", linewidth=1)
            panel.set_xlabel(f"{label}, with its 95% interval")
            panel.grid(axis="y", color="#eeeeee")
        panels[0].set_yticks(range(len(names)), [title(name) for name in names])
        panels[0].set_ylim(len(names) - 0.5, -0.5)


def _draw_curves(
    files: FolderFiles, curves: Mapping[str, Array], labels: Array, classes: Sequence[str]
) -> None:
    """Each class against the rest; of two, the positive one."""
    shown = [1] if len(classes) == 2 else np.unique(labels)[:4].tolist()
    axes = {"roc": ("1 - specificity", "sensitivity"), "calibration": ("predicted", "observed")}
    for kind, (across, up) in axes.items():
        with chart(files.figure(kind), 1.6 + 3.6 * len(shown), 3.6) as figure:
            panels = figure.subplots(1, len(shown), squeeze=False)[0]
            for panel, number in zip(panels, shown, strict=True):
                panel.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
                for name, probabilities in curves.items():
                    truth, scores = (
                        np.tile(labels == number, len(probabilities)),
                        probabilities[..., number].ravel(),
                    )
                    if kind == "roc":
                        panel.plot(*roc_curve(truth, scores)[:2], label=name)
                    else:
                        observed, predicted = calibration_curve(
                            truth, scores, n_bins=5, strategy="quantile"
                        )
                        panel.plot(predicted, observed, marker="o", ms=3, label=name)
                panel.set(title=classes[number], xlabel=across, ylabel=up)
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
