"""Class-balanced L2 logistic regression on every input value, for cohorts of any size."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .cohort import LabelledCohort
from .grid import Array
from .moments import Standardiser

BLOCK_VALUES = 2**23
MIRROR_WEIGHT = 0.6
# Up to this many values for each scan of the source, solving on them directly is quicker.
WIDEST_PER_SCAN = 4
FOLDS = 5
# Values of C to try, each times the mean squared length of a scan.
FREEDOMS = (0.3, 1, 3, 10, 30, 100)


class LinearClassifier(nn.Module):
    """Standardised (scans, *shape) to logits that sum to zero."""

    weight: Tensor
    bias: Tensor

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, size))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.flatten(1) @ self.weight.T + self.bias

    def fit(
        self,
        source: LabelledCohort,
        standardiser: Standardiser,
        c: float | None,
        member: bool = False,
    ) -> float:
        """Returns `c`, cross-validated if it is None. Of a matrix it takes the upper triangle.

        As a `member` beside a network, it takes of a volume only the first image, which the CNN
        does not see, so that the two err differently. It also leans towards weighing both
        hemispheres alike, which halves the noise of all that is symmetric.
        """
        places = np.arange(self.weight.shape[1]).reshape(source.store.shape[1:])
        if places.ndim == 1 and places.size <= WIDEST_PER_SCAN * len(source):
            scans = source.inputs(slice(None), self.weight.device)
            weight, bias, c = _solve(standardiser(scans).cpu(), source, c)
            self.weight.copy_(weight)
            self.bias.copy_(bias)
            return c
        views = [(1.0, places.ravel())]
        if places.ndim == 2:
            views = [(1.0, places[np.triu_indices(len(places), 1)])]
        elif member and places.ndim == 4:
            views = [(1.0, places[0].ravel()), (MIRROR_WEIGHT, places[0, ::-1].ravel())]
        return self._fit_wide(source, standardiser, c, views)

    def _fit_wide(
        self,
        source: LabelledCohort,
        standardiser: Standardiser,
        c: float | None,
        views: list[tuple[float, Array]],
    ) -> float:
        """The weights lie in the span of the scans, so the problem is solved there, exactly.

        A scan is the weighted sum of its `views`, each a list of places.
        """
        table = source.store.reshape(len(source.store), -1)
        mean, scale = standardiser.mean.cpu().flatten(), standardiser.scale.cpu().flatten()
        width = max(1, BLOCK_VALUES // len(source))
        blocks = [slice(start, start + width) for start in range(0, len(views[0][1]), width)]

        def columns(block: slice) -> Tensor:
            parts = []
            for weight, index in views:
                values = torch.from_numpy(np.asarray(table[np.ix_(source.rows, index[block])]))
                parts.append(weight * (values.float() - mean[index[block]]) / scale[index[block]])
            return torch.stack(parts).sum(dim=0)

        gram = torch.zeros(len(source), len(source), dtype=torch.float64)
        for values in map(columns, blocks):
            gram += values @ values.T
        variances, axes = torch.linalg.eigh(gram)
        kept = variances > 1e-6 * variances[-1]
        lengths, axes = variances[kept].sqrt(), axes[:, kept]
        along_axes, bias, c = _solve(axes * lengths, source, c)
        per_scan = ((along_axes / lengths) @ axes.T).float()
        solution = torch.cat([per_scan @ columns(block) for block in blocks], dim=1).to(self.weight)
        self.weight.zero_()
        for weight, index in views:
            self.weight[:, index] += weight * solution
        self.bias.copy_(bias)
        return c


def _solve(scores: Tensor, source: LabelledCohort, c: float | None) -> tuple[Tensor, Tensor, float]:
    """A weight and a bias for each class, and the C that gave them."""
    c = c or _cross_validated_c(scores.numpy(), source)
    fitted = _regression(scores.numpy(), source, c)
    rows = torch.from_numpy(np.column_stack([fitted.coef_, fitted.intercept_]))
    if len(rows) == 1:
        rows = torch.cat([-rows, rows]) / 2
    return rows[:, :-1], rows[:, -1], c


def _regression(scores: Array, source: LabelledCohort, c: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    # The weaker the penalty, the more a small gradient leaves undone. Wide problems are cheap.
    tolerance = 1e-6 if scores.dtype == np.float64 else min(1e-4, 1e-6 / c)
    regression = LogisticRegression(C=c, max_iter=2000, tol=tolerance)
    return regression.fit(scores, source.labels, source.balanced_weights())


def _cross_validated_c(scores: Array, source: LabelledCohort) -> float:
    """The C with the least class-balanced cross-entropy on people left out in turn."""
    from .statistics import person_folds

    candidates = np.array(FREEDOMS) / np.square(scores).sum(axis=1).mean()
    if source.smallest_class() < 2 * FOLDS:
        return float(candidates[len(candidates) // 2])
    folds, weights = person_folds(source.people, source.labels, FOLDS, 0), source.balanced_weights()
    losses = np.zeros(len(candidates))
    for fold in range(FOLDS):
        rest, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        for number, c in enumerate(candidates):
            guesses = _regression(scores[rest], source.subset(rest), c).predict_proba(scores[held])
            right = guesses[np.arange(len(held)), source.labels[held]]
            losses[number] -= weights[held] @ np.log(right + 1e-12)
    return float(candidates[losses.argmin()])
