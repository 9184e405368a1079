import numpy as np
import pytest
import torch
from scipy.linalg import logm
from scipy.stats import zscore

from bids_app.models.cohort import Cohort
from bids_app.models.description import InputSpec
from bids_app.models.normalisation import normalise
from bids_app.models.settings import GridSettings
from bids_app.models.site_alignment import SiteAlignment


def normalised(matrix, scale, edges="relative"):
    spec = InputSpec(kind="connectome", shape=matrix.shape, scale=scale)
    return normalise(matrix, spec, GridSettings(edges=edges))


def test_counts_are_over_their_nodes_strengths_above_the_diagonal_and_roots_below():
    counts = np.array([[0, 10, 20], [10, 0, 0], [20, 0, 0]])
    # Strengths of 30, 10 and 20, each raised by a tenth of their mean.
    first, second = 10 / (32 * 12), 20 / (32 * 22)
    relative = zscore([[0, first, second], [first, 0, 0], [second, 0, 0]], axis=None)
    expected = np.triu(relative, 1) + np.tril(zscore(np.sqrt(counts), axis=None))
    assert normalised(counts, "count") == pytest.approx(expected, abs=1e-5)
    assert normalised(7 * counts, "count") == pytest.approx(expected, abs=1e-5)


def test_the_paper_takes_log_counts():
    expected = zscore([[0, 3, 1], [3, 0, 0], [1, 0, 0]], axis=None)
    counts = np.array([[0, 7, 1], [7, 0, 0], [1, 0, 0]])
    assert normalised(counts, "count", "published") == pytest.approx(expected, abs=1e-5)


def test_correlations_take_the_matrix_logarithm():
    correlations = np.corrcoef(np.random.default_rng(0).normal(size=(5, 12)))
    expected = zscore(logm(correlations + np.eye(5)) * (1 - np.eye(5)), axis=None)
    assert normalised(correlations, "correlation") == pytest.approx(expected, abs=1e-4)


def test_a_site_is_rescaled_only_where_its_spread_differs_beyond_chance():
    source, site = np.random.default_rng(0).normal(size=(2, 400, 30)).astype(np.float32)
    site[:, 0] *= 3
    alignment = SiteAlignment((30,), 2)
    alignment.fit_source(Cohort.of(source).labelled(np.arange(400) % 2))
    alignment.fit_site(Cohort.of(site + 5), torch.ones(2) / 2)
    assert (alignment.gain[1:] == 1).all() and 1 / 3 < alignment.gain[0] < 0.45
    aligned = alignment(torch.from_numpy(site + 5))
    assert aligned.mean(dim=0).numpy() == pytest.approx(source.mean(axis=0), abs=1e-4)
