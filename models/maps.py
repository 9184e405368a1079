"""Where a scan gives its site away, and where the evidence for its class lies."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .moments import Moments, beyond
from .networks.heads import transferability
from .networks.vit import PatchEmbedding

COMPONENTS = 16
# Differences between domains count only by as much as they exceed this many standard errors.
STANDARD_ERRORS = 2.0


class PatchDiscriminator(nn.Module):
    """The local discriminator behind the reported maps, on a ViT's first patch tokens.

    One trained against the encoder is blinded by design. This one is detached, and is the Bayes
    rule between two Gaussians a patch, so it needs only totals of the source and has no scan
    that it could memorise. Its input is (scans, patches, values).
    """

    projection: Tensor

    def __init__(self, embedding: PatchEmbedding) -> None:
        super().__init__()
        layer = embedding.projection
        components = min(COMPONENTS, layer.in_features, layer.out_features)
        self.register_buffer("projection", torch.zeros(layer.in_features, components))
        self.source = Moments(embedding.count, components)
        self.first = Moments(embedding.count, components)
        self.second = Moments(embedding.count, components)

    def fit_source(
        self, embedding: PatchEmbedding, patches: Callable[[], Iterable[Tensor]]
    ) -> None:
        """Keep the tokens' main directions as they are now, so later training cannot move them."""
        weight = embedding.projection.weight.detach().T
        scatter = weight.new_zeros(weight.shape[1], weight.shape[1])
        for chunk in patches():
            tokens = ((chunk - chunk.mean(dim=0)) @ weight).flatten(0, 1)
            scatter += tokens.T @ tokens
        axes = torch.linalg.eigh(scatter).eigenvectors
        self.projection.copy_(weight @ axes[:, -self.projection.shape[1] :])
        self.source.fit(chunk @ self.projection for chunk in patches())

    def fit(self, first: Iterable[Tensor] | None, second: Iterable[Tensor]) -> None:
        """Learn to tell two domains apart. Without `first`, it is the whole source."""
        if first is None:
            self.first.load_state_dict(self.source.state_dict())
        else:
            self.first.fit(chunk @ self.projection for chunk in first)
        self.second.fit(chunk @ self.projection for chunk in second)

    def forward(self, patches: Tensor) -> Tensor:
        """TAT Eq. 2 for each (scan, patch): 1 where the domain cannot be told."""
        floor = 0.1 * self.source.sd.mean() + 1e-6
        sd, other_sd = (domain.sd.hypot(floor) for domain in (self.first, self.second))
        n, m = self.first.count.clamp(min=1), self.second.count.clamp(min=1)
        mean_error = (sd**2 / n + other_sd**2 / m).sqrt()
        shift = beyond(self.second.mean - self.first.mean, STANDARD_ERRORS * mean_error)
        log_ratio = beyond((other_sd / sd).log(), STANDARD_ERRORS * (1 / n + 1 / m).sqrt())
        centred = patches @ self.projection - self.first.mean
        other = (centred - shift) / (sd * log_ratio.exp())
        logits = (other**2 - (centred / sd) ** 2) / 2 + log_ratio
        return transferability(logits.sum(dim=-1)).clamp(0, 1)


def saliency(logits_of: Callable[[Tensor], Tensor], inputs: Tensor, baseline: Tensor) -> Tensor:
    """Evidence for each scan's predicted class, from 0 to 1, summed over a volume's images.

    It is the gradient of that class's lead times the scan's departure from `baseline`.
    """
    inputs = inputs.detach().requires_grad_()
    with torch.enable_grad():
        logits = logits_of(inputs)
        lead = logits.amax(dim=1) - logits.mean(dim=1)
        (gradient,) = torch.autograd.grad(lead.sum(), inputs)
    evidence = gradient * (inputs.detach() - baseline)
    if inputs.ndim == 5:
        evidence = evidence.sum(dim=1)
        for _ in range(2):
            evidence = F.avg_pool3d(evidence, 3, stride=1, padding=1)
    elif inputs.ndim == 3:
        evidence = evidence + evidence.mT
    evidence = evidence.clamp(min=0)
    peak = evidence.amax(dim=tuple(range(1, evidence.ndim)), keepdim=True)
    return evidence / peak.clamp(min=1e-12)
