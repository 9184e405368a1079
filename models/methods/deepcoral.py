"""Deep CORAL (Sun and Saenko 2016): matching the covariance of the features."""

from __future__ import annotations

import torch
from torch import Tensor

from ..batch import Batch
from .source_only import Activations, TransferLossMethod


def coral(source: Tensor, target: Tensor) -> Tensor:
    with torch.autocast(source.device.type, enabled=False):
        return (source.T.cov() - target.T.cov()).square().sum() / (4 * source.shape[1] ** 2)


class DeepCoral(TransferLossMethod):
    default_weight = 10.0

    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        return coral(source.features, target.features)
