"""Folds, intervals and tests, all by person."""

from __future__ import annotations

import numpy as np
from scipy import stats
from sklearn.model_selection import StratifiedKFold

from .grid import Array

DRAWS = 2000


def person_folds(people: Array, labels: Array, folds: int, seed: int) -> Array:
    """Each scan's fold, stratified by its person's first label."""
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    fold = np.zeros(len(first), int)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)
    for number, (_, members) in enumerate(splitter.split(first, labels[first])):
        fold[members] = number
    return np.asarray(fold[person])


def bootstrap_weights(people: Array, seed: int, draws: int = DRAWS) -> Array:
    """(draws, scans): how often each scan's person is drawn. Sharing them pairs methods."""
    names, person = np.unique(people, return_inverse=True)
    odds = np.full(len(names), 1 / len(names))
    return np.random.default_rng(seed).multinomial(len(names), odds, draws)[:, person].astype(float)


def interval(draws: Array) -> tuple[float, float]:
    """The central 95% of the draws in which the figure was defined."""
    draws = draws[np.isfinite(draws)]
    low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (np.nan, np.nan)
    return float(low), float(high)


def bootstrap_p(differences: Array) -> float:
    """Two-sided, from paired draws of a difference."""
    differences = differences[np.isfinite(differences)]
    tail = min((differences <= 1e-12).sum(), (differences >= -1e-12).sum())
    return float(min(1, 2 * (tail + 1) / (len(differences) + 1)))


def paired_t_p(differences: Array) -> float:
    """The CDA paper's test, over folds. Folds overlap, so it overstates significance."""
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2 or np.ptp(differences) < 1e-12:
        return float("nan")
    return float(stats.ttest_1samp(differences, 0).pvalue)


def holm(p_values: Array) -> Array:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(stepped.clip(max=1)[np.argsort(order)])
