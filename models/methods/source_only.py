"""One encoder trained on the source: the baseline, and where the comparison methods start."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from ..batch import Batch, Domains
from ..networks.encoders import CnnEncoder, mlp_encoder
from ..networks.heads import two_layer_classifier
from ..settings import Settings
from ..training import Phase, Rates, Update
from .base import GradientMethod, Output


class Activations(NamedTuple):
    """A batch's encoder output, the classifier's hidden layer, and its logits, in float32."""

    features: Tensor
    hidden: Tensor
    logits: Tensor


class SourceOnly(GradientMethod):
    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.width = settings.network.features
        self.encoder = (CnnEncoder if len(shape) == 4 else mlp_encoder)(shape, settings.network)
        self.classifier = two_layer_classifier(self.width, classes)
        self.auxiliary = self.auxiliary_networks()

    def auxiliary_networks(self) -> nn.ModuleList:
        """Networks that only adaptation uses, such as discriminators."""
        return nn.ModuleList()

    @property
    def standardises(self) -> bool:
        return len(self.shape) < 4 and super().standardises

    @property
    def views_feed_only_cnns(self) -> bool:
        return len(self.shape) == 4

    def predict(self, inputs: Tensor) -> Output:
        activations = self.activations(inputs)
        return Output(activations.logits, activations.features)

    def activations(self, inputs: Tensor) -> Activations:
        features = self.encoder(self.standardiser(inputs) if self.standardises else inputs)
        hidden = self.classifier[:-1](features)
        return Activations(features.float(), hidden.float(), self.classifier[-1](hidden).float())

    def rates(self) -> Rates:
        training = self.settings.training
        auxiliary = [(part, training.discriminator_rate) for part in self.auxiliary]
        return [(self.encoder, training.cnn_rate), (self.classifier, training.rate), *auxiliary]

    def source_phases(self) -> list[Phase]:
        update = Update(self.source_loss, [self.encoder, self.classifier])
        return [Phase("source", self.settings.source_steps, [update])]

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        return []

    def source_loss(self, batch: Batch) -> Tensor:
        logits = self.activations(batch.source).logits
        return F.cross_entropy(logits, batch.labels, batch.class_weights)


class TransferLossMethod(SourceOnly):
    """Goes on training on the source, with one more loss that involves the target."""

    default_weight = 1.0

    @abstractmethod
    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor: ...

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        update = Update(self.joint_loss, [self.encoder, self.classifier, *self.auxiliary])
        return [Phase("adaptation", self.settings.adaptation_steps, [update])]

    def joint_loss(self, batch: Batch) -> Tensor:
        source, target = self.activations(batch.source), self.activations(batch.target)
        transfer = self.transfer_loss(source, target, batch)
        batch.log("transfer_loss", transfer)
        batch.log_shares(target.logits)
        weight = self.settings.comparison.weight
        supervised = F.cross_entropy(source.logits, batch.labels, batch.class_weights)
        return supervised + (self.default_weight if weight is None else weight) * transfer
