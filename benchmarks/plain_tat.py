"""TAT's step as its equations read, in fp32 torch."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bids_app.models.networks.heads import (
    Discriminator,
    domain_loss,
    reverse_gradient,
    transferability,
)

BATCH, PATCH, SIDE, WIDTH, HEADS, DEPTH = 16, 9, 17, 384, 6, 12
TOKENS = SIDE**2 + 1


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(4 * WIDTH, WIDTH),
            nn.Dropout(0.1),
        )

    def forward(self, tokens: Tensor, weigh: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """`weigh` turns the attention's logits and the keys into its weights."""
        packed = self.qkv(self.norm(tokens)).unflatten(2, (3, HEADS, -1))
        query, key, value = packed.permute(2, 0, 3, 1, 4)
        weights = weigh(query @ key.mT / math.sqrt(WIDTH // HEADS), key)
        tokens = tokens + self.out((weights @ value).transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class PlainTat(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Conv2d(1, WIDTH, PATCH, PATCH), nn.Dropout(0.1)
        self.token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.places = nn.Parameter(torch.zeros(1, TOKENS, WIDTH))
        self.layers = nn.ModuleList(Layer() for _ in range(DEPTH))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2)
        self.local, self.overall = Discriminator(64, 64), Discriminator(WIDTH, 96)
        self.graph = torch.ones(TOKENS, TOKENS)

    def forward(self, matrices: Tensor) -> tuple[Tensor, Tensor]:
        """The class token, and the local discriminator's logits."""
        padded = F.pad(matrices[:, None], [0, PATCH * SIDE - matrices.shape[1]] * 2)
        patches = self.embedding(padded).flatten(2).mT
        tokens = torch.cat([self.token.expand(len(patches), -1, -1), patches], dim=1)
        tokens, verdicts = self.dropout(tokens + self.places), []

        def aware(logits: Tensor, key: Tensor) -> Tensor:
            verdicts.append(self.local(reverse_gradient(key[:, :, 1:], 1.0)))
            factors = torch.ones_like(logits)
            factors[:, :, 0, 1:] = transferability(verdicts[0].detach())
            return logits.softmax(dim=-1) * factors

        for layer in self.layers[:-1]:
            tokens = layer(tokens, lambda logits, _: (logits * self.graph).softmax(dim=-1))
        return self.norm(self.layers[-1](tokens, aware))[:, 0], verdicts[0]


def stepper(source: Tensor, labels: Tensor, target: Tensor) -> Callable[[], None]:
    """Scans are (scans, nodes, nodes)."""
    network = PlainTat()
    optimiser = torch.optim.SGD(network.parameters(), 0.006, momentum=0.9)

    def step() -> None:
        chosen, others = (torch.randperm(len(each))[:BATCH] for each in (source, target))
        (known, theirs), (unknown, ours) = network(source[chosen]), network(target[others])
        loss = F.cross_entropy(network.head(known), labels[chosen])
        loss += network.overall.adversarial_loss(known, unknown, 1.0)
        loss += 0.01 * domain_loss(theirs, ours)
        scores = transferability(torch.cat([theirs, ours]).detach()).flatten(0, 1)
        network.graph = F.pad(scores.T @ scores / len(scores), (1, 0, 1, 0), value=1.0)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return step
