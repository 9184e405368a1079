"""DAAN (Yu et al. 2019): a global discriminator and one a class, weighted by how each is doing."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from ..batch import Batch
from ..networks.heads import Discriminator, reversal_ramp
from ..settings import Settings
from .source_only import Activations, TransferLossMethod


def local_share(global_loss: Tensor, local_loss: Tensor) -> Tensor:
    """The weight of the class-wise term, from the proxy A-distances d = 2 (1 - 2 loss)."""
    overall, local = (2 * (1 - 2 * loss) for loss in (global_loss, local_loss))
    return (overall / (overall + local)).nan_to_num(0.5).clamp(0, 1)


class Daan(TransferLossMethod):
    share: Tensor
    totals: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.register_buffer("share", torch.tensor(0.5))
        # The global loss, the local loss and the number of steps, so far this epoch.
        self.register_buffer("totals", torch.zeros(3))

    def auxiliary_networks(self) -> nn.ModuleList:
        return nn.ModuleList(Discriminator(self.width, self.width) for _ in range(1 + self.classes))

    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        # Copy 0 of a batch is for the global discriminator, and copy k + 1 for class k's.
        copies = [
            [
                side.features,
                *(p[:, None] * side.features for p in side.logits.softmax(1).detach().T),
            ]
            for side in (source, target)
        ]
        strength = reversal_ramp(batch.progress)
        losses = torch.stack([
            discriminator.adversarial_loss(ours, theirs, strength)
            for discriminator, ours, theirs in zip(self.auxiliary, *copies, strict=True)
            if isinstance(discriminator, Discriminator)
        ])  # fmt: skip
        overall, local = losses[0], losses[1:].mean()
        loss = (1 - self.share) * overall + self.share * local
        self.totals += torch.stack([overall, local, torch.ones_like(local)]).detach()
        if self.totals[2] >= math.ceil(len(batch.domains.source_odds) / len(batch.labels)):
            self.share = local_share(*(self.totals[:2] / self.totals[2]))
            self.totals.zero_()
        batch.log("local_share", self.share)
        return loss
