"""What the group page shows of the models: features, training, the graph and the mean maps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from ..models.cohort import Cohort
from ..models.diagnostics import mean_maps, site_features, site_separability
from ..models.grid import Array
from ..models.methods.tat import Tat
from ..models.model import Model
from ..outputs.maps import write_maps
from ..outputs.names import STAGES, FolderFiles, cohort_files
from ..outputs.training_log import named_history
from .charts import chart


def summarise_cohort(
    files: FolderFiles,
    models: Sequence[Model],
    target: Cohort,
    source: Cohort | None,
    history: Sequence[Mapping[str, Any]],
    atlas: Path | None,
) -> dict[str, Any]:
    """Draws the figures and returns the numbers. `models` are the unadapted and the adapted."""
    for name in ("features", "training", "graph"):
        files.figure(name).unlink(missing_ok=True)
    summary: dict[str, Any] = {"source_drawn": source is None, "separability": [], "leading": {}}
    features = [site_features(model, target, source) for model in models]
    if pairs := [pair for pair in features if pair]:
        _draw_features(files.figure("features"), pairs)
        summary["separability"] = [site_separability(*pair) for pair in pairs]
    for stage, model in zip(STAGES, models, strict=True):
        maps = mean_maps(model, target)
        maps["saliency"] /= max(maps["saliency"].max(), 1e-12)
        summary["leading"] = write_maps(
            cohort_files(files.out_dir), stage, maps, model.description, atlas
        )
    if history:
        _draw_training(
            files.figure("training"), named_history(history, models[-1].description.classes)
        )
    method = models[-1].method
    if isinstance(method, Tat) and method.aware and method.uses_graph:
        _draw_graph(files.figure("graph"), method.graph[1:, 1:].cpu().numpy())
    return summary


def _draw_features(path: Path, pairs: Sequence[tuple[Array, Array]]) -> None:
    with chart(path, 9, 3.4) as figure:
        panels = figure.subplots(1, 2)
        for panel, title, (source, target) in zip(panels, ("Before", "After"), pairs, strict=False):
            projection = PCA(2, svd_solver="full").fit(np.concatenate([source, target]))
            for points, name, marker in ((source, "source", "o"), (target, "this site", "^")):
                panel.plot(*projection.transform(points).T, marker, ms=4, alpha=0.6, label=name)
            panel.set(title=f"{title} adaptation", xlabel="component 1", ylabel="component 2")
            panel.set(xticks=[], yticks=[])
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")


def _draw_training(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    phases = defaultdict(list)
    for row in history:
        phases[row["phase"]].append(row)
    panels = []
    for phase, rows in phases.items():
        names = [name for name in rows[0] if name not in ("phase", "step")]
        losses = [
            name for name in names if name.endswith("_loss") and not name.startswith("share_")
        ]
        shares = [name for name in names if name not in losses]
        panels += [
            (f"{phase}: {what}", rows, chosen)
            for what, chosen in (("losses", losses), ("shares of the target", shares))
            if chosen
        ]
    with chart(path, 3.4 * len(panels), 3.4) as figure:
        axes = figure.subplots(1, len(panels), squeeze=False)[0]
        for panel, (title, rows, names) in zip(axes, panels, strict=True):
            for name in names:
                label = (
                    name.replace("share_", "predicted ", 1)
                    if name.startswith("share_")
                    else name.replace("_", " ")
                )
                panel.plot(
                    [row["step"] for row in rows],
                    [row.get(name, np.nan) for row in rows],
                    label=label,
                )
            panel.set(title=title, xlabel="step", ylim=(0, 1.02) if "shares" in title else None)
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, fontsize=8)


def _draw_graph(path: Path, graph: Array) -> None:
    with chart(path, 5, 4) as figure:
        panel = figure.subplots()
        figure.colorbar(panel.imshow(graph, cmap="RdBu_r", interpolation="none"), label="weight")
        panel.set(xlabel="patch", ylabel="patch")
