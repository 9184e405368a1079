"""What can be said of an adaptation without a label."""

from __future__ import annotations

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .cohort import SMALLEST_GROUP, Cohort
from .grid import Array
from .model import Model

MOST_POINTS = 400


def site_features(
    model: Model, target: Cohort, source: Cohort | None
) -> tuple[Array, Array] | None:
    """One scan a person, from the source and from the target. Without a source, it is simulated
    from the statistics in the model, if it has any."""
    if target.head_count < SMALLEST_GROUP:
        return None
    ours = model.predict(_sample(target)).features
    if source is not None:
        return model.scored(_sample(source).chunks(model.device))[1].cpu().numpy(), ours
    stored = model.method.stored_features()
    if stored is None or not stored.fitted:
        return None
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        drawn = stored.sample(torch.multinomial(model.source_shares, len(ours), replacement=True))
    return drawn.cpu().numpy(), ours


def site_separability(source: Array, target: Array) -> float | None:
    """The cross-validated AUC of telling the sites apart: 0.5 where they cannot be."""
    if min(len(source), len(target)) < SMALLEST_GROUP:
        return None
    sites = np.repeat([0, 1], [len(source), len(target)])
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    scores = cross_val_score(classifier, np.concatenate([source, target]), sites, scoring="roc_auc")
    return round(float(scores.mean()), 3)


def mean_maps(model: Model, cohort: Cohort) -> dict[str, Array]:
    totals: dict[str, Array] = {}
    for chunk in cohort.chunks():
        for name, maps in model.maps(chunk).items():
            totals[name] = totals.get(name, 0) + maps.sum(axis=0) / len(cohort)
    return totals


def _sample(cohort: Cohort) -> Cohort:
    first = np.unique(cohort.people, return_index=True)[1]
    return cohort.subset(np.random.default_rng(0).permutation(first)[:MOST_POINTS])
