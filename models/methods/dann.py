"""DANN (Ganin et al. 2016): a domain discriminator behind gradient reversal."""

from __future__ import annotations

from torch import Tensor, nn

from ..batch import Batch
from ..networks.heads import Discriminator, reversal_ramp
from .source_only import Activations, TransferLossMethod


class Dann(TransferLossMethod):
    def auxiliary_networks(self) -> nn.ModuleList:
        return nn.ModuleList([Discriminator(self.width, min(256, 2 * self.width))])

    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        (discriminator,) = self.auxiliary
        assert isinstance(discriminator, Discriminator)
        strength = reversal_ramp(batch.progress)
        return discriminator.adversarial_loss(source.features, target.features, strength)
