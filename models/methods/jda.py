"""JDA (Long et al. 2013): TCA that also matches each class's means, through pseudo-labels."""

from __future__ import annotations

import numpy as np
from sklearn.preprocessing import normalize

from ..grid import Array
from .subspace import mean_contrast
from .tca import Tca

ITERATIONS = 10


class Jda(Tca):
    def solve(self, kernel: Array) -> Array:
        count = len(self.source)
        is_source = np.arange(len(kernel)) < count
        marginal = np.sqrt(self.classes) * self.marginal(len(kernel))
        projection = self.components(kernel, [marginal])
        for _ in range(ITERATIONS - 1):
            embedded = self.embed(kernel, projection)
            guesses = self.closeness(embedded[count:], embedded[:count]).argmax(axis=1)
            labels = np.concatenate([self.labels, guesses])
            conditional = [
                mean_contrast(is_source & (labels == k), ~is_source & (labels == k))
                for k in np.unique(guesses)
            ]
            projection = self.components(kernel, [marginal, *conditional])
        return projection

    def embed(self, kernel: Array, projection: Array) -> Array:
        return np.asarray(normalize(kernel @ projection))
