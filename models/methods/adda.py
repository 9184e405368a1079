"""ADDA (Tzeng et al. 2017): a separate target encoder learns to pass for the frozen source's."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..batch import Batch, Domains
from ..networks.heads import Discriminator, domain_loss
from ..training import Phase, Rates, Update
from .source_only import SourceOnly

# The encoder has no supervised loss to hold it, so it moves more slowly than its adversary.
ENCODER_SLOWDOWN = 0.1


class Adda(SourceOnly):
    """`encoder` becomes the target's, and is the one that predicts."""

    def auxiliary_networks(self) -> nn.ModuleList:
        return nn.ModuleList([Discriminator(self.width, 2 * self.width)])

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        # In a tuple, so that it is no part of the stored model.
        self._source_encoder = (copy.deepcopy(self.encoder).requires_grad_(False).eval(),)
        updates = [
            Update(self.discriminator_loss, [self.auxiliary]),
            Update(self.inverted_loss, [self.encoder]),
        ]
        return [Phase("adaptation", self.settings.adaptation_steps, updates)]

    def rates(self) -> Rates:
        (encoder, rate), *others = super().rates()
        adapting = hasattr(self, "_source_encoder")
        return [(encoder, rate * ENCODER_SLOWDOWN if adapting else rate), *others]

    def discriminator_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            source = self._source_encoder[0](self.standardiser(batch.source))
            target = self.activations(batch.target).features
        return domain_loss(self.auxiliary[0](source), self.auxiliary[0](target))

    def inverted_loss(self, batch: Batch) -> Tensor:
        """The discriminator's loss if the target were labelled as source."""
        target = self.activations(batch.target)
        batch.log_shares(target.logits)
        return F.softplus(-self.auxiliary[0](target.features)).mean()
