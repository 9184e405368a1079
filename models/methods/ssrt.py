"""SSRT (Sun et al. 2022): self-refinement on perturbed tokens, with safe training."""

from __future__ import annotations

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..batch import Batch, Domains
from ..networks.heads import reversal_ramp
from ..settings import Settings
from ..training import Phase, Update
from .tat import Tat

PERTURBATION = 0.3
REVERSAL = 0.1
INTERVALS = 5


def refinement_loss(teacher_logits: Tensor, student_logits: Tensor) -> Tensor:
    """KL divergence from confident teachers.

    The published confidence of 0.4 filters nothing among two classes, so it is taken as that far
    along the way from chance to certainty.
    """
    teacher = teacher_logits.softmax(dim=1)
    chance = 1 / teacher.shape[1]
    confident = teacher.amax(dim=1) > chance + 0.4 * (1 - chance)
    divergence = (teacher * (teacher_logits.log_softmax(1) - student_logits.log_softmax(1))).sum(1)
    return (divergence * confident).sum() / confident.sum().clamp(min=1)


def diversity_dropped(diversity: Tensor, classes: int) -> bool:
    """Whether the classes predicted per batch fell between neighbouring parts of an interval."""
    limit = min(1.0, (classes - 1) / 4)
    for parts in (2, 4, 8, 16):
        # A part of a step or two would mistake one unlucky batch for a collapse.
        if len(diversity) >= 4 * parts:
            means = torch.stack([part.mean() for part in diversity.tensor_split(parts)])
            if (means.diff() < -limit).any():
                return True
    return False


class Ssrt(Tat):
    """TAT's plain ViT and global discriminator. `ramp` holds its start and length, in steps."""

    diversity: Tensor
    ramp: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.interval = max(1, min(1000, settings.adaptation_steps // INTERVALS))
        self.snapshot = copy.deepcopy(self.network)
        self.register_buffer("diversity", torch.zeros(self.interval))
        self.register_buffer("ramp", torch.tensor([0, self.interval]))

    @property
    def network(self) -> nn.Module:
        return nn.ModuleList([self.vit, self.head, self.overall])

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        update = Update(self.joint_loss, [self.network])
        return [Phase("adaptation", self.settings.adaptation_steps, [update], self.keep_safe)]

    def keep_safe(self, step: int) -> None:
        """At each interval, take a snapshot or, after a collapse, go back to the last one."""
        self.step = step
        if step % self.interval:
            return
        if step and diversity_dropped(self.diversity, self.classes):
            self.network.load_state_dict(self.snapshot.state_dict())
            start, length = self.ramp.tolist()
            again = start > 0 and step - start <= length
            self.ramp.copy_(torch.tensor([step, 2 * length if again else length]))
        self.snapshot.load_state_dict(self.network.state_dict())

    def joint_loss(self, batch: Batch) -> Tensor:
        start, length = self.ramp.tolist()
        strength = math.sin(math.pi / 2 * min(1.0, (self.step - start) / length))
        source = self.encode(batch.source).features
        layer = int(torch.randint(3, ())) * len(self.vit.blocks) // 3
        tokens = self.vit.attend(self.vit.tokens(self.standardiser(batch.target)), slice(layer))
        offset = (tokens.roll(1, dims=0) - tokens).detach()
        clean, perturbed = (
            self.last_layer(self.vit.attend(version, slice(layer, -1))).features
            for version in (tokens, tokens + strength * PERTURBATION * offset)
        )
        logits = [self.head(features).float() for features in (clean, perturbed)]
        self.diversity[self.step % self.interval] = F.one_hot(logits[0].argmax(1)).any(0).sum()
        batch.log_shares(logits[0])
        refinement = refinement_loss(*(logits if torch.rand(()) < 0.5 else logits[::-1]))
        batch.log("transfer_loss", refinement)
        reversal = REVERSAL * reversal_ramp(batch.progress)
        weight = self.settings.comparison.weight
        return (
            self.classification_loss(source, batch)
            + self.overall.adversarial_loss(source, clean, reversal)
            + strength * (0.2 if weight is None else weight) * refinement
        )
