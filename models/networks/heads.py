"""What sits on an encoder: classifiers, and domain discriminators behind gradient reversal."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def two_layer_classifier(width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, classes))


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is multiplied by minus `strength`."""
    fixed = values.detach()
    return fixed - strength * (values - fixed)


def reversal_ramp(progress: float) -> float:
    """Ganin and Lempitsky's schedule, from 0 towards 1."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


class Discriminator(nn.Module):
    """(..., width) to (...): the logit that a feature came from the source."""

    def __init__(self, width: int, hidden: int, dropout: float = 0.5) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout),
            nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(dropout),
            nn.Linear(hidden, 1),
        )  # fmt: skip
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits[..., 0].float()

    def adversarial_loss(self, source: Tensor, target: Tensor, strength: float) -> Tensor:
        """Teaches this to tell the domains apart, and the encoder to make that hard."""
        return domain_loss(*(self(reverse_gradient(side, strength)) for side in (source, target)))


def domain_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """TAT Eqs. 1 and 10: binary cross-entropy with the source as 1 and the target as 0."""
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def transferability(logits: Tensor) -> Tensor:
    """TAT Eq. 2: the entropy, in bits, of a discriminator's output."""
    source = torch.sigmoid(logits)
    return (source * F.softplus(-logits) + (1 - source) * F.softplus(logits)) / math.log(2)
