"""Class-balanced L2 logistic regression on every input value, for cohorts of any size."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from .cohort import LabelledCohort
from .moments import Standardiser

BLOCK_VALUES = 2**23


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

    def fit(self, source: LabelledCohort, standardiser: Standardiser, c: float = 1.0) -> None:
        """The weights lie in the span of the scans, so the problem is solved there, exactly."""
        from sklearn.linear_model import LogisticRegression

        table = source.store.reshape(len(source.store), -1)
        mean, scale = standardiser.mean.cpu().flatten(), standardiser.scale.cpu().flatten()
        width = max(1, BLOCK_VALUES // len(source))
        blocks = [slice(start, start + width) for start in range(0, table.shape[1], width)]

        def columns(block: slice) -> Tensor:
            values = torch.from_numpy(np.asarray(table[source.rows, block])).float()
            return (values - mean[block]) / scale[block]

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
        self.weight.copy_(torch.cat([per_scan @ columns(block) for block in blocks], dim=1))
        self.bias.copy_(rows[:, -1])
