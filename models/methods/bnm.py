"""BNM (Cui et al. 2020): confident and varied predictions, through their nuclear norm."""

from __future__ import annotations

import torch
from torch import Tensor

from ..batch import Batch
from .source_only import Activations, TransferLossMethod


def negative_nuclear_norm(probabilities: Tensor) -> Tensor:
    singular_values: Tensor = torch.linalg.svdvals(probabilities)
    return -singular_values.sum() / len(probabilities)


class Bnm(TransferLossMethod):
    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        return negative_nuclear_norm(target.logits.softmax(dim=1))
