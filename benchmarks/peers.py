"""Today's tools on our preprocessed data: class-balanced logistic regression, three ways."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import orth
from skada import CORALAdapter
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from bids_app.models.grid import Array

from .tensors import Site

LEAST_SHARE_PRESENT = 0.3


def measures(site: Site) -> Array:
    """Voxels of the warped 4 mm image, or a matrix's upper triangle, with counts as logs."""
    if site.values.ndim == 5:
        return site.values[:, 0].reshape(len(site.values), -1)
    rows, columns = np.triu_indices(site.values.shape[1], 1)
    edges = np.nan_to_num(site.values[:, rows, columns])
    return np.log1p(edges) if edges.max() > 1 else edges


def peer_probabilities(source: Site, target: Site) -> Iterator[tuple[str, Array]]:
    """Each peer's name, and its (scans, classes) probabilities for the target."""
    known, unknown = measures(source), measures(target)
    present = (known != 0).mean(axis=0) > LEAST_SHARE_PRESENT
    known, unknown = (each[:, present].astype(float) for each in (known, unknown))

    def classified(train: Array, test: Array) -> Array:
        regression = LogisticRegression(class_weight="balanced", max_iter=2000)
        return np.asarray(regression.fit(train, source.labels).predict_proba(test))

    scaler = StandardScaler().fit(known)
    known, shifted = scaler.transform(known), scaler.transform(unknown)
    yield "No adaptation", classified(known, shifted)
    yield "Per-site z-scores", classified(known, StandardScaler().fit_transform(unknown))
    # CORAL's covariance of 30,000 voxels would not fit in memory; the scans' own span does.
    both = np.concatenate([known, shifted])
    domains = np.repeat([1, -1], [len(known), len(shifted)])
    adapted = CORALAdapter().fit_transform(both @ orth(both.T), sample_domain=domains)
    yield "skada CORAL", classified(adapted[domains > 0], adapted[domains < 0])
