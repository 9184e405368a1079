"""Class-balanced L2 logistic regression on every input value, for cohorts of any size."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from .cohort import LabelledCohort
from .moments import Standardiser

BLOCK_VALUES = 2**23
MIRROR_WEIGHT = 0.6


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
        self, source: LabelledCohort, standardiser: Standardiser, c: float, member: bool = False
    ) -> None:
        """The weights lie in the span of the scans, so the problem is solved there, exactly.

        As a `member` beside a network, it takes of a volume only the first image, which the CNN
        does not see, so that the two err differently. It also leans towards weighing both
        hemispheres alike, which halves the noise of all that is symmetric.
        """
        from sklearn.linear_model import LogisticRegression

        table = source.store.reshape(len(source.store), -1)
        mean, scale = standardiser.mean.cpu().flatten(), standardiser.scale.cpu().flatten()
        places = np.arange(table.shape[1]).reshape(source.store.shape[1:])
        views = [(1.0, places.ravel())]
        if member and places.ndim == 4:
            views = [(1.0, places[0].ravel()), (MIRROR_WEIGHT, places[0, ::-1].ravel())]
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
        fitted = LogisticRegression(C=c, max_iter=2000, tol=1e-6).fit(
            (axes * lengths).numpy(), source.labels, source.balanced_weights()
        )
        rows = torch.from_numpy(np.column_stack([fitted.coef_, fitted.intercept_]))
        if len(rows) == 1:
            rows = torch.cat([-rows, rows]) / 2
        per_scan = ((rows[:, :-1] / lengths) @ axes.T).float()
        solution = torch.cat([per_scan @ columns(block) for block in blocks], dim=1).to(self.weight)
        self.weight.zero_()
        for weight, index in views:
            self.weight[:, index] += weight * solution
        self.bias.copy_(rows[:, -1])
