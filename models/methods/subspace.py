"""What TCA, JDA and SCA share: a kernel projection of both sites, then the nearest neighbour."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
import scipy.linalg
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional as F

from ..batch import Domains
from ..cohort import Cohort, LabelledCohort
from ..grid import Array
from ..settings import Settings
from ..training import Trainer
from .base import Method, Output


class SubspaceMethod(Method):
    """Rows are z-scored by the source, then scaled to unit length. Source rows come first."""

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.projection: Array | None = None

    @abstractmethod
    def solve(self, kernel: Array) -> Array:
        """The (rows, components) projection, from the kernel over both sites."""

    def kernel(self, rows: Array) -> Array:
        """Between `rows` and the rows that were adapted on."""
        return np.asarray(rows @ self.rows.T)

    def embed(self, kernel: Array, projection: Array) -> Array:
        return np.asarray(kernel @ projection)

    def fit(self, source: LabelledCohort, trainer: Trainer) -> None:
        if self.settings.network.standardise:
            self.standardiser.fit(source.chunks())
        self.source = self.neighbours = self._rows(source)
        self.labels = source.labels

    def adapt(self, domains: Domains, trainer: Trainer) -> None:
        assert domains.target is not None
        self.rows = np.concatenate([self.source, self._rows(domains.target)])
        kernel = self.kernel(self.rows)
        self.projection = self.solve(kernel)
        self.neighbours = self.embed(kernel[: len(self.source)], self.projection)

    def predict(self, inputs: Tensor) -> Output:
        rows = self._unit(inputs)
        if self.projection is not None:
            rows = self.embed(self.kernel(rows), self.projection)
        logits = torch.from_numpy(self.closeness(rows, self.neighbours)).to(inputs)
        return Output(logits, logits)

    def closeness(self, rows: Array, neighbours: Array) -> Array:
        """Minus the log distance to each class's nearest source row, so the largest is 1-NN."""
        distances = cdist(rows, neighbours)
        nearest = [distances[:, self.labels == k].min(axis=1) for k in range(self.classes)]
        return np.asarray(-np.log(np.column_stack(nearest) + 1e-12))

    def leading(self, gain: Array, cost: Array) -> tuple[Array, Array]:
        """The eigenvalues and vectors with the most `gain` for their `cost`."""
        size = len(gain)
        wanted = [size - min(self.settings.comparison.components, size - 1), size - 1]
        values, vectors = scipy.linalg.eigh(gain, cost, subset_by_index=wanted)
        return values, vectors

    def _rows(self, cohort: Cohort) -> Array:
        return np.concatenate([self._unit(x) for x in cohort.chunks(self.standardiser.mean.device)])

    def _unit(self, inputs: Tensor) -> Array:
        return F.normalize(self.standardiser(inputs).flatten(1).double()).cpu().numpy()


def mean_contrast(first: Array, second: Array) -> Array:
    """Weights that give the mean of the rows in mask `first` less that of those in `second`."""
    return np.asarray(first / first.sum() - second / second.sum())


def total_scatter(kernel: Array) -> Array:
    """K H K, where H centres."""
    centred = kernel - kernel.mean(axis=0)
    return np.asarray(centred.T @ centred)
