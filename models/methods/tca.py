"""TCA (Pan et al. 2011): the directions of most variance in which the sites' means agree."""

from __future__ import annotations

import numpy as np

from ..grid import Array
from .subspace import SubspaceMethod, mean_contrast, total_scatter


class Tca(SubspaceMethod):
    def solve(self, kernel: Array) -> Array:
        return self.components(kernel, [self.marginal(len(kernel))])

    def marginal(self, rows: int) -> Array:
        is_source = np.arange(rows) < len(self.source)
        return mean_contrast(is_source, ~is_source)

    def components(self, kernel: Array, contrasts: list[Array]) -> Array:
        """The MMD matrix is the sum of the contrasts' outer products, at unit Frobenius norm."""
        columns = np.column_stack(contrasts)
        gaps = kernel @ columns
        discrepancy = gaps @ gaps.T / np.linalg.norm(columns.T @ columns)
        ridge = self.settings.comparison.regularisation * np.eye(len(kernel))
        vectors = self.leading(total_scatter(kernel), discrepancy + ridge)[1]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=0))
