"""Information maximisation, which SHOT++ and TVT share."""

from __future__ import annotations

import torch
from torch import Tensor


def entropy(probabilities: Tensor) -> Tensor:
    """In nats, over the last axis."""
    return -(probabilities * torch.log(probabilities + 1e-8)).sum(dim=-1)


def negative_information(logits: Tensor) -> Tensor:
    """Low when each prediction is confident and the batch's predictions are varied."""
    probabilities = logits.softmax(dim=1)
    return entropy(probabilities).mean() - entropy(probabilities.mean(dim=0))
