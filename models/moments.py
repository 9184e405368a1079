"""The aggregates that a model keeps of a cohort, in place of its scans."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn


class Moments(nn.Module):
    """The mean and SD of each value over a cohort. Until fitted, 0 and 1."""

    mean: Tensor
    sd: Tensor
    count: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("sd", torch.ones(shape))
        self.register_buffer("count", torch.zeros(()))

    def fit(self, chunks: Iterable[Tensor]) -> Self:
        count, total, squares = 0, *torch.zeros(2, *self.mean.shape, dtype=torch.float64)
        for chunk in chunks:
            values = chunk.cpu().double()
            count += len(values)
            total += values.sum(dim=0)
            squares += values.square().sum(dim=0)
        self.mean.copy_(total / count)
        self.sd.copy_((squares / count - (total / count) ** 2).clamp(min=0).sqrt())
        self.count.fill_(count)
        return self

    def sample(self, count: int) -> Tensor:
        return self.mean + self.sd * torch.randn(count, *self.mean.shape, device=self.mean.device)


class Standardiser(Moments):
    """Z-scores by the moments. Values that hardly vary, such as background, are not blown up."""

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.scale

    @property
    def scale(self) -> Tensor:
        if self.sd.ndim == 1:
            # A table's columns have their own units, so none can set a floor for another.
            return torch.where(self.sd > 1e-6 * self.mean.abs(), self.sd, 1)
        # Weak edges are mostly noise, so among edges only the most variable are scaled down.
        floor = 2.0 if self.sd.ndim == 2 else 0.5
        least = floor * self.sd.square().mean().sqrt() + 1e-6
        return self.sd.clamp(min=least * (self.count > 0))


class ClassGaussians(nn.Module):
    """One Gaussian a class, with a shared covariance, shrunk so that few scans can estimate it."""

    means: Tensor
    factor: Tensor
    fitted: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("factor", torch.eye(width))
        self.register_buffer("fitted", torch.tensor(False))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        features, labels = features.cpu().double(), labels.cpu()
        means = torch.stack([features[labels == k].mean(dim=0) for k in range(len(self.means))])
        self._place(means, features - means[labels])

    def rescale(self, features: Tensor, labels: Tensor) -> None:
        """Fit one factor on the means, and the spread, to scans too few to keep class means of."""
        features, means = features.cpu().double(), self.means.cpu().double()
        expected = means[labels.cpu()]
        factor = ((features * expected).sum() / expected.square().sum()).clamp(min=0)
        self._place(factor * means, features - factor * expected)

    def _place(self, means: Tensor, residuals: Tensor) -> None:
        covariance = residuals.T @ residuals / len(residuals)
        width = len(covariance)
        ridge = 0.1 * width / len(residuals) * covariance.trace() / width + 1e-8
        self.means.copy_(means)
        self.factor.copy_(torch.linalg.cholesky(covariance + ridge * torch.eye(width)))
        self.fitted.fill_(True)

    def temper(self, share: float, most_gap: float) -> None:
        """Keep a `share` of each mean, and widen until no two are over `most_gap` SDs apart."""
        self.means *= share
        whitened = torch.linalg.solve_triangular(self.factor, self.means.T, upper=False).T
        self.factor *= (torch.pdist(whitened).max() / most_gap).clamp(min=1)

    def sample(self, labels: Tensor) -> Tensor:
        centres = self.means[labels]
        return centres + torch.randn_like(centres) @ self.factor.T


def beyond(difference: Tensor, margin: Tensor) -> Tensor:
    """What is left of a difference once a margin for noise is taken off its size."""
    return difference.sign() * (difference.abs() - margin).clamp(min=0)
