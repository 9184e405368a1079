"""Turning each member's logits into probabilities that held-out source scans bear out."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional as F


def inverse_temperature(logits: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The factor on `logits` with the least weighted cross-entropy.

    Targets are softened as Platt's are, so a few scans that are all right do not give certainty.
    """
    from scipy.optimize import minimize_scalar

    logits = logits.double() - logits.mean(dim=1, keepdim=True)
    spread = float(logits.std().clamp(min=1e-12))
    smoothing = logits.shape[1] / (len(labels) / logits.shape[1] + 2) / 2

    def loss(factor: float) -> float:
        each = F.cross_entropy(
            logits * factor / spread, labels, reduction="none", label_smoothing=smoothing
        )
        return float(each @ weights.double())

    return float(minimize_scalar(loss, bounds=(0.05, 20), method="bounded").x) / spread


def member_scales(members: Tensor, labels: Tensor, weights: Tensor, linear_say: float) -> Tensor:
    """Factors for (scans, members, classes) logits whose weighted sum is calibrated.

    The members' say is fixed. A few dozen scans cannot rank them, but can set one temperature.
    """
    centred = members - members.mean(dim=2, keepdim=True)
    say = 1 / centred.transpose(0, 1).flatten(1).std(dim=1).clamp(min=1e-12)
    say[1:] *= linear_say
    return say * inverse_temperature((members * say[:, None]).sum(dim=1), labels, weights)
