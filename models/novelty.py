"""How unlike every source class a scan is."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .settings import OpenSetSettings

LEVELS = np.linspace(0.025, 0.975, 20)
# Cells of about 12 mm, whatever the voxel size.
POOLED = (13, 16, 13)


def entropy_bits(logits: Tensor) -> Tensor:
    """TAT Eq. 12, divided by log2 of the number of classes so that it runs from 0 to 1."""
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1) / math.log(
        logits.shape[1]
    )


def energy(logits: Tensor) -> Tensor:
    return -(logits - logits.mean(dim=1, keepdim=True)).logsumexp(dim=1)


def mahalanobis(inputs: Tensor, means: Tensor) -> Tensor:
    """The log mean squared distance to the nearest class, of scans and class means in SD units.

    It is taken on the inputs: a network's features drop whatever does not separate its classes,
    which is where an unseen class shows.
    """
    if inputs.ndim == 5:
        # The first image is the one in which voxels correspond. Pooling quiets its noise, and
        # unit length takes out its overall contrast.
        inputs, means = (
            F.normalize(F.adaptive_avg_pool3d(each[:, 0], POOLED).flatten(1))
            for each in (inputs, means)
        )
    distances = (inputs[:, None] - means).flatten(2).square().mean(dim=2)
    return distances.amin(dim=1).clamp(min=1e-12).log()


class Novelty(nn.Module):
    """Ranks a scan's score among those of held-out source scans."""

    quantiles: Tensor

    def __init__(self, settings: OpenSetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("quantiles", torch.zeros(len(LEVELS)))

    def fit_reference(self, scores: Tensor) -> None:
        """Harrell and Davis's quantiles each average over everyone, and so keep no one's score."""
        from scipy.stats.mstats import hdquantiles

        self.quantiles.copy_(torch.tensor(hdquantiles(scores.cpu().numpy(), LEVELS).data))

    def score(self, logits: Tensor, inputs: Tensor, means: Tensor) -> Tensor:
        """Higher is less typical."""
        if self.settings.score == "mahalanobis":
            return mahalanobis(inputs, means)
        return energy(logits) if self.settings.score == "energy" else entropy_bits(logits)

    def rank(self, scores: Tensor, logits: Tensor) -> Tensor:
        """The share of held-out source scans that are more typical, with smooth tails.

        A source too small to keep statistics of leaves only the prediction's own entropy.
        """
        knots = self.quantiles.cpu().double().numpy()
        if not knots.any():
            return entropy_bits(logits).cpu().double()
        values = scores.cpu().double().numpy()
        width = max((knots[-1] - knots[0]) / 2, 1e-9)
        above, below = (
            np.maximum(gap, 0) / width for gap in (values - knots[-1], knots[0] - values)
        )
        tails = LEVELS[0] * (above / (1 + above) - below / (1 + below))
        return torch.from_numpy(np.interp(values, knots, LEVELS) + tails)

    def is_unknown(self, logits: Tensor, rank: Tensor) -> Tensor:
        """TAT Eq. 13 where tau is set; otherwise, beyond the accepted share of the source."""
        if self.settings.tau is not None:
            return entropy_bits(logits).cpu() > self.settings.tau
        return rank.cpu() > self.settings.accept
