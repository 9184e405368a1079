"""DAN (Long et al. 2015): multi-kernel maximum mean discrepancy on more than one layer."""

from __future__ import annotations

import torch
from torch import Tensor

from ..batch import Batch
from .source_only import Activations, TransferLossMethod

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)


def gaussian_kernels(source: Tensor, target: Tensor) -> Tensor:
    """The sum of five kernels over both batches, as multiples of the mean squared distance."""
    rows = torch.cat([source, target])
    distances = (rows[:, None] - rows).square().sum(dim=-1)
    typical = distances.detach().sum() / (len(rows) ** 2 - len(rows)) + 1e-12
    return torch.stack([(-distances / (typical * width)).exp() for width in BANDWIDTHS]).sum(dim=0)


def weighted_mmd(kernel: Tensor, source_weights: Tensor, target_weights: Tensor) -> Tensor:
    """The squared distance between two weighted means, for each column of weights."""
    signed = torch.cat([source_weights, -target_weights])
    return (signed[:, None] * kernel[..., None] * signed).sum(dim=(0, 1))


def mmd(source: Tensor, target: Tensor) -> Tensor:
    uniform = [side.new_full((len(side), 1), 1 / len(side)) for side in (source, target)]
    return weighted_mmd(gaussian_kernels(source, target), *uniform)[0]


class Dan(TransferLossMethod):
    default_weight = 0.5

    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        return mmd(source.features, target.features) + mmd(source.hidden, target.hidden)
