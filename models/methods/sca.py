"""SCA (Ghifary et al. 2017): spread the data and the classes, and gather the sites and members."""

from __future__ import annotations

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import KernelCenterer

from ..grid import Array
from .subspace import SubspaceMethod, mean_contrast


class Sca(SubspaceMethod):
    def kernel(self, rows: Array) -> Array:
        """Gaussian at the median distance, centred on the rows of both sites."""
        distances = euclidean_distances(rows, self.rows, squared=True)
        if rows is self.rows:
            self.bandwidth = np.median(distances[distances > 0])
            self.centring = KernelCenterer().fit(np.exp(-distances / self.bandwidth))
        return np.asarray(self.centring.transform(np.exp(-distances / self.bandwidth)))

    def solve(self, kernel: Array) -> Array:
        beta, delta = (
            self.settings.comparison.between_class,
            self.settings.comparison.regularisation,
        )
        size, source = len(kernel), kernel[: len(self.source)]
        means = np.stack([source[self.labels == k].mean(axis=0) for k in range(self.classes)])
        between, within = means[self.labels] - source.mean(axis=0), source - means[self.labels]
        is_source = np.arange(size) < len(source)
        gap = mean_contrast(is_source, ~is_source) @ kernel / 2
        gain = beta * between.T @ between + (1 - beta) * kernel @ kernel / size
        cost = delta * np.outer(gap, gap) + within.T @ within + kernel + 1e-5 * np.eye(size)
        values, vectors = self.leading(gain, cost)
        return np.asarray(vectors / np.sqrt(values.clip(1e-12)))
