"""Whether the maps find what is planted in half a site: python -m benchmarks.planted_maps"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from bids_app.models.diagnostics import mean_maps
from bids_app.models.grid import Array

from .places import print_table
from .tensors import Site, adapted, load_site, trained

SHORT = {"training": {"steps": 400}}


def region(site: Site, small: bool) -> Array:
    """About a tenth of the patches that hold brain or edges; or, if `small`, one or two."""
    mask = np.zeros(
        site.values.shape[-3:] if site.values.ndim == 5 else site.values.shape[1:], bool
    )
    if mask.ndim == 3:
        mask[np.s_[8:16, 16:24, 16:24] if small else np.s_[8:24, 8:32, 16:32]] = True
        return mask
    mask[np.s_[0:7, 7:14] if small else np.s_[0:7, 7:42]] = True
    return mask | mask.T


def with_artefact(site: Site) -> Site:
    """Ripples of 5% in a volume; in a matrix, counts that are doubled."""
    change = 0.05 * np.sin(1.3 * np.arange(site.values.shape[-1])) if site.values.ndim == 5 else 1.0
    return site.with_values(site.values * (1 + change * region(site, small=False)))


def with_class_signal(site: Site) -> Site:
    """Random classes, one of which has the small region 10% darker, or its counts halved."""
    labels = np.random.default_rng(1).permutation(len(site.labels)) % 2
    loss = (0.1 if site.values.ndim == 5 else 0.5) * region(site, small=True)
    values = np.stack(
        [each * (1 - label * loss) for each, label in zip(site.values, labels, strict=True)]
    )
    return replace(site.with_values(values), labels=labels)


def row(method: str, name: str) -> tuple[str, str, float, float, str]:
    site = load_site(name)
    source, target = site.halves()
    used = (
        site.values.mean(axis=0)[0] > 0.2
        if site.values.ndim == 5
        else np.ones(site.values.shape[1:], bool)
    )
    model = trained(source, method, SHORT)
    scores = [
        mean_maps(adapted(model, source, each), each.cohort(model.description))["transferability"][
            used
        ]
        for each in (with_artefact(target), target)
    ]
    source, target = with_class_signal(site).halves()
    model = trained(source, method, SHORT)
    salience = mean_maps(model, target.cohort(model.description))["saliency"]
    peak = "inside" if region(site, small=True).flat[salience.argmax()] else "OUTSIDE"
    auroc = float(roc_auc_score(region(site, small=False)[used], -scores[0]))
    return method, name, auroc, float(scores[1].mean()), peak


if __name__ == "__main__":
    cases = (("tat", "connectome/swu4"), ("tat", "t1w/ixi-guys"), ("cda", "t1w/ixi-guys"))
    columns = ("Model", "Site", "Artefact AUROC", "Mean score, nothing planted", "Saliency peak")
    print_table(columns, [row(*case) for case in cases])
