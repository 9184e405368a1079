"""The equations of CDA. Probabilities and logits are (scans, classes)."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F


def focal_loss(logits: Tensor, labels: Tensor, class_weights: Tensor, gamma: float) -> Tensor:
    """Eq. 1: cross-entropy that fades for scans already classified well."""
    surprise = F.cross_entropy(logits.float(), labels, reduction="none")
    miss = (1 - torch.exp(-surprise)).clamp(min=1e-12)
    return (class_weights[labels] * miss**gamma * surprise).mean()


def discrepancy(first_logits: Tensor, second_logits: Tensor) -> Tensor:
    """Eq. 2, averaged over scans: the mean absolute difference of two classifiers' outputs."""
    first, second = first_logits.float().softmax(dim=1), second_logits.float().softmax(dim=1)
    return (first - second).abs().mean()


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Eq. 5, for each scan, in nats."""
    mixture = (first + second) / 2
    halves = [(p.xlogy(p) - p.xlogy(mixture)).sum(dim=1) for p in (first, second)]
    return (halves[0] + halves[1]) / 2


def pseudo_labels(
    reference: Tensor, current: Tensor, jsd_limit: float, threshold: float
) -> tuple[Tensor, Tensor]:
    """Eq. 6: soft labels, and which scans pass both Eq. 5's gate and the confidence threshold."""
    labels = (reference + current) / 2
    consistent = jensen_shannon(reference, current) < jsd_limit
    return labels, consistent & (labels.amax(dim=1) > threshold)


def teaching_loss(student_logits: Tensor, labels: Tensor, accepted: Tensor) -> Tensor:
    """Eqs. 7 and 8: cross-entropy on the accepted scans, divided by the whole batch's size."""
    return (F.cross_entropy(student_logits.float(), labels, reduction="none") * accepted).mean()
