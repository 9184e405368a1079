"""The transferability-aware transformer: attention that favours what both sites share."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..batch import Batch, Domains
from ..cohort import SMALLEST_GROUP, LabelledCohort
from ..moments import ClassGaussians, Moments
from ..networks.heads import (
    Discriminator,
    domain_loss,
    reversal_ramp,
    reverse_gradient,
    transferability,
)
from ..networks.vit import PatchEmbedding, VisionTransformer
from ..settings import Settings
from ..training import Phase, Rates, Update
from .base import GradientMethod, Output


def transferability_graph(scores: Tensor) -> Tensor:
    """Eq. 3: (scans, heads, patches) to (tokens, tokens), with ones for the class token."""
    rows = scores.detach().flatten(0, 1)
    with torch.autocast(rows.device.type, enabled=False):
        return F.pad(rows.T @ rows / len(rows), (1, 0, 1, 0), value=1.0)


def transferability_aware_attention(
    class_query: Tensor, key: Tensor, value: Tensor, scores: Tensor
) -> Tensor:
    """Eq. 4: the class token's attention, with each patch's weight multiplied by its score."""
    weights = (class_query @ key.mT / math.sqrt(key.shape[-1])).softmax(dim=-1)
    return (weights * F.pad(scores, (1, 0), value=1.0)[:, :, None]) @ value


class Pass(NamedTuple):
    """The class token (scans, width), and the last layer's patch keys and what is made of them."""

    features: Tensor
    keys: Tensor
    patch_logits: Tensor | None


class Tat(GradientMethod):
    """A plain ViT until adapted: its graph is all ones, and every score is 1."""

    graph: Tensor
    aware: Tensor
    uses_graph = True

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        network = settings.network
        self.vit = VisionTransformer(shape, network)
        self.head = nn.Linear(network.width, classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.local = Discriminator(network.head_width, network.head_width)
        self.overall = Discriminator(network.width, max(32, network.width // 4))
        patches = self.vit.embedding.count
        self.register_buffer("graph", torch.ones(patches + 1, patches + 1))
        self.register_buffer("aware", torch.tensor(False))
        self.source_features = ClassGaussians(classes, network.width)
        self.source_keys = Moments(network.heads, patches, network.head_width)

    def predict(self, inputs: Tensor) -> Output:
        features = self.encode(inputs).features
        return Output(self.head(features), features)

    def patch_embedding(self) -> PatchEmbedding:
        return self.vit.embedding

    def stored_features(self) -> ClassGaussians:
        return self.source_features

    def encode(self, inputs: Tensor, reversal: float = 0.0) -> Pass:
        graph = self.graph if self.aware and self.uses_graph else None
        tokens = self.vit.attend(self.vit.tokens(self.standardiser(inputs)), slice(-1), graph)
        return self.last_layer(tokens, reversal)

    def last_layer(self, tokens: Tensor, reversal: float = 0.0) -> Pass:
        """Eqs. 4 to 6. Only the class token goes on from here, so only it is computed."""
        block = self.vit.last
        query, key, value = block.project(tokens)
        keys = key[:, :, 1:]
        patch_logits, scores = None, torch.ones_like(keys[..., 0])
        if self.aware:
            patch_logits = self.local(reverse_gradient(keys, reversal))
            scores = transferability(patch_logits.detach())
        attended = transferability_aware_attention(query[:, :, :1], key, value, scores)
        features = self.vit.norm(block.finish(tokens[:, :1], attended)[:, 0])
        return Pass(features, keys, patch_logits)

    def rates(self) -> Rates:
        training = self.settings.training
        adversaries = [(part, training.discriminator_rate) for part in (self.local, self.overall)]
        return [(self.head, training.rate), (self.vit, training.vit_rate), *adversaries]

    def source_phases(self) -> list[Phase]:
        update = Update(self.source_loss, [nn.ModuleList([self.vit, self.head])])
        return [Phase("source", self.settings.source_steps, [update])]

    def after_source(self, source: LabelledCohort) -> None:
        if source.smallest_class() >= SMALLEST_GROUP:
            features = self.collect(lambda x: self.encode(x).features, source)
            self.source_features.fit(features, torch.from_numpy(source.labels))
            with torch.no_grad():
                self.source_keys.fit(self.encode(x).keys for x in source.chunks(self.graph.device))

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        assert domains.target is not None
        if domains.source is None:
            logits = self.collect(lambda x: self.predict(x).logits, domains.target)
            self._first_answers = logits.softmax(dim=1)
        self.aware.fill_(self.settings.tat.beta > 0)
        parts = [nn.ModuleList([self.vit, self.head]), self.local, self.overall]
        return [
            Phase("adaptation", self.settings.adaptation_steps, [Update(self.joint_loss, parts)])
        ]

    def source_loss(self, batch: Batch) -> Tensor:
        return self.classification_loss(self.encode(batch.source).features, batch)

    def classification_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """Eq. 9. The `paper` preset, like the paper, leaves unequal classes unweighted."""
        weights = batch.class_weights if self.settings.preset == "compact" else None
        return F.cross_entropy(self.head(features).float(), batch.labels, weights)

    def joint_loss(self, batch: Batch) -> Tensor:
        """Eq. 11. Both domains use the last step's graph, and together make the next."""
        alpha, beta = self.settings.tat.alpha, self.settings.tat.beta
        reversal = reversal_ramp(batch.progress)
        source = self.encode(batch.source, reversal) if batch.has_source else self._recall(batch)
        target = self.encode(batch.target, reversal)
        logits = self.head(target.features).float()
        batch.log_shares(logits)
        terms = {"source_loss": (1.0, self.classification_loss(source.features, batch))}
        if alpha:
            loss = self.overall.adversarial_loss(source.features, target.features, reversal)
            terms["global_loss"] = (alpha, loss)
        if source.patch_logits is not None and target.patch_logits is not None:
            terms["local_loss"] = (beta, domain_loss(source.patch_logits, target.patch_logits))
            scores = transferability(torch.cat([source.patch_logits, target.patch_logits]))
            self.graph = transferability_graph(scores)
        terms |= self.target_terms(logits, batch)
        for name, (_, value) in terms.items():
            batch.log(name, value)
        return torch.stack([weight * value for weight, value in terms.values()]).sum()

    def target_terms(self, logits: Tensor, batch: Batch) -> dict[str, tuple[float, Tensor]]:
        """Weighted losses on the target's logits, beyond Eq. 11."""
        if batch.has_source:
            return {}
        # With no labelled scan passing through it, nothing else keeps the encoder's classes.
        return {
            "anchor_loss": (1.0, F.cross_entropy(logits, self._first_answers[batch.target_index]))
        }

    def _recall(self, batch: Batch) -> Pass:
        """A source batch drawn from the stored statistics."""
        keys = self.source_keys.sample(len(batch.labels))
        patch_logits = self.local(keys) if self.aware else None
        return Pass(self.source_features.sample(batch.labels), keys, patch_logits)
