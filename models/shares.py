"""Estimating how common each class is at a site, without a label from it."""

from __future__ import annotations

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from .moments import ClassGaussians, beyond

CANDIDATES = 400
MOST_SCANS = 500
# A site stretches the gap between the classes, and their spread, by about this much in log.
STRETCH_SD = 0.3
STRETCHES = (-2, -1, 0, 1, 2)
# Of the Student's t that a scanner's drift follows: now and then it is far larger than expected.
DRIFT_FREEDOM = 4


def leads(logits: Tensor) -> Tensor:
    """(scans, classes) to each later class's lead over the first."""
    return logits[:, 1:] - logits[:, :1]


def matched_to_shares(logits: Tensor, shares: Tensor) -> Tensor:
    """The logits with one offset a class, such that the mean prediction is near `shares`."""
    shares = shares.to(logits).clamp(min=1e-3)
    for _ in range(20):
        logits = logits + shares.log() - logits.log_softmax(dim=1).logsumexp(dim=0)
    return logits


def share_posterior(
    unadapted: Tensor, centred: Tensor, source: ClassGaussians, drift: float, doubt: float
) -> tuple[Tensor, Tensor]:
    """Candidate class shares, (candidates, classes), and the probability of each.

    Two things speak. The mean of the `unadapted` leads lies between the source's class means in
    proportion to the shares, give or take a scanner's `drift`, in within-class SDs, and the
    `doubt` about those means. And the leads of scans `centred` on the source form one cluster a
    class, wherever they lie.
    """
    factor = source.factor.cpu().double()

    def whitened(values: Tensor) -> Tensor:
        solved: Tensor = torch.linalg.solve_triangular(factor, values.cpu().double().T, upper=False)
        return solved.T

    means, count = whitened(source.means), len(centred)
    shares = _candidates(len(means))
    expected = shares @ means
    offset = whitened(unadapted).mean(dim=0) - expected
    surprise = offset.square().sum(dim=1) / (drift**2 + doubt**2 + 1 / count)
    log_posterior = -(DRIFT_FREEDOM + offset.shape[1]) / 2 * (surprise / DRIFT_FREEDOM).log1p()

    points = whitened(centred)
    points = (points - points.mean(dim=0))[:: 1 + count // MOST_SCANS]
    shapes = []
    for gap, spread in product(STRETCHES, repeat=2):
        centres = math.exp(gap * STRETCH_SD) * (means - expected[:, None])
        distances = torch.cdist(centres, points[None]) / math.exp(spread * STRETCH_SD)
        each = (shares.log()[..., None] - distances.square() / 2).logsumexp(dim=1)
        normaliser = points.numel() * spread * STRETCH_SD
        shapes.append(each.sum(dim=1) - normaliser - (gap**2 + spread**2) / 2)
    return shares.float(), (log_posterior + torch.stack(shapes).logsumexp(0)).softmax(0).float()


def cautious_centre(
    unadapted: Tensor, shares: Tensor, probabilities: Tensor, source: ClassGaussians, doubt: float
) -> Tensor:
    """Where the site's mean leads belong: moved only by as much as exceeds one standard error.

    A threshold that is a little off costs a mixed cohort almost nothing. Moving it because one
    class is common costs that class at once.
    """
    means, now = source.means.cpu(), unadapted.mean(dim=0).cpu()
    centres = shares @ (means - means.mean(dim=0))
    expected = probabilities @ centres
    variance = probabilities @ (centres - expected).square()
    error = (variance + doubt**2 * source.factor.cpu().square().sum(dim=1)).sqrt()
    return (now + beyond(expected - now, error)).to(unadapted)


def nearest_possible_centre(unadapted: Tensor, source: ClassGaussians, doubt: float) -> Tensor:
    """The site's mean leads, moved only if not even a cohort of one class would lie there."""
    means = math.exp(STRETCH_SD) * (source.means - source.means.mean(dim=0))
    margin = 2 * doubt * source.factor.norm(dim=1)
    return unadapted.mean(dim=0).clamp(means.amin(dim=0) - margin, means.amax(dim=0) + margin)


def _candidates(classes: int) -> Tensor:
    """Evenly spread over all possible shares."""
    if classes == 2:
        second = torch.linspace(0, 1, 101, dtype=torch.float64)
        return torch.stack([1 - second, second], dim=1)
    draws = np.random.default_rng(0).dirichlet(np.ones(classes), CANDIDATES)
    return torch.from_numpy(np.concatenate([np.eye(classes), draws]))
