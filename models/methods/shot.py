"""SHOT++ (Liang et al. 2022): fit the target to a frozen head, then MixMatch. No source needed."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..batch import Batch, Domains
from ..cohort import Cohort
from ..settings import Settings
from ..training import Phase, Update
from .information import entropy, negative_information
from .source_only import SourceOnly

PSEUDO_LABEL_WEIGHT, ROTATION_WEIGHT = 0.3, 0.6
SHARPENING, MIXING, UNLABELLED_WEIGHT = 0.5, 0.75, 100.0


def centroid_labels(features: Tensor, probabilities: Tensor) -> Tensor:
    """Each scan's nearest class centroid by cosine, with the centroids then found once more."""
    features = F.normalize(F.pad(features, (0, 1), value=1.0))
    for _ in range(2):
        centroids = F.normalize(probabilities.T @ features)
        similarity = (features @ centroids.T).masked_fill(~probabilities.any(dim=0), -2)
        probabilities = F.one_hot(similarity.argmax(dim=1), len(centroids)).float()
    return probabilities.argmax(dim=1)


def confident_split(probabilities: Tensor) -> Tensor:
    """The scans to treat as labelled: in each class, the share that has below-average entropy."""
    doubt, classes = entropy(probabilities), probabilities.argmax(dim=1)
    share = float((doubt < doubt.mean()).float().mean())
    labelled = torch.zeros_like(classes, dtype=torch.bool)
    for number in classes.unique():
        members = (classes == number).nonzero()[:, 0]
        labelled[members[doubt[members].argsort()[: math.ceil(share * len(members))]]] = True
    return labelled


class WeightNormalised(nn.Linear):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes)
        self.length = nn.Parameter(torch.ones(classes, 1))

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.length * F.normalize(self.weight), self.bias)


class Shot(SourceOnly):
    guesses: Tensor
    trusted: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.encoder = nn.Sequential(self.encoder, nn.BatchNorm1d(self.width))
        self.classifier = nn.Sequential(WeightNormalised(self.width, classes))

    def auxiliary_networks(self) -> nn.ModuleList:
        return nn.ModuleList([nn.Linear(2 * self.width, 4)])

    def source_loss(self, batch: Batch) -> Tensor:
        logits = self.activations(batch.source).logits
        return F.cross_entropy(logits, batch.labels, batch.class_weights, label_smoothing=0.1)

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        target = domains.target
        assert target is not None
        steps = max(1, self.settings.adaptation_steps // 2)
        epoch = math.ceil(len(target) / self.settings.training.batch)
        # Buffers, so that a checkpoint has them; `after_adaptation` takes them out again.
        device = self.standardiser.mean.device
        self.register_buffer("guesses", torch.zeros(len(target), dtype=torch.long, device=device))
        self.register_buffer("trusted", torch.zeros(len(target), dtype=torch.bool, device=device))

        def relabel(step: int) -> None:
            if step % epoch == 0:
                self.guesses = centroid_labels(*self._survey(target))

        def split(step: int) -> None:
            if step == 0:
                probabilities = self._survey(target)[1]
                self.guesses, self.trusted = probabilities.argmax(1), confident_split(probabilities)

        hypothesis = Update(self.hypothesis_loss, [self.encoder, self.auxiliary])
        mixmatch = Update(self.mixmatch_loss, [self.encoder, self.classifier])
        return [
            Phase("hypothesis transfer", steps, [hypothesis], relabel),
            Phase("labelling transfer", steps, [mixmatch], split),
        ]

    def after_adaptation(self) -> None:
        del self.guesses, self.trusted

    def hypothesis_loss(self, batch: Batch) -> Tensor:
        target = self.activations(batch.target)
        batch.log_shares(target.logits)
        guessed = F.cross_entropy(target.logits, self.guesses[batch.target_index])
        loss = negative_information(target.logits) + PSEUDO_LABEL_WEIGHT * guessed
        if len(self.shape) == 4:
            loss = loss + ROTATION_WEIGHT * self._rotation_loss(target.features, batch)
        return loss

    def mixmatch_loss(self, batch: Batch) -> Tensor:
        trusted = self.trusted[batch.target_index]
        with torch.no_grad():
            views = (batch.target, batch.strong_target)
            guess = sum(self.activations(view).logits.softmax(dim=1) for view in views)
            sharpened = F.normalize(guess ** (1 / SHARPENING), p=1)
        labels = F.one_hot(self.guesses[batch.target_index], self.classes).float()
        labels = torch.where(trusted[:, None], labels, sharpened)
        draw = float(torch.distributions.Beta(MIXING, MIXING).sample())
        mixed, labels = (
            torch.lerp(side, side.roll(1, 0), min(draw, 1 - draw)) for side in (views[0], labels)
        )
        logits = self.activations(mixed).logits
        batch.log_shares(logits)
        known = F.cross_entropy(logits, labels, reduction="none")
        unknown = UNLABELLED_WEIGHT * batch.progress * (logits.softmax(1) - labels).square().mean(1)
        return torch.where(trusted, known, unknown).mean()

    def _rotation_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """Which of four quarter turns, in the coronal plane, separates a scan from its copy."""
        turns = torch.randint(4, (len(features),))
        rotated = torch.cat([
            F.interpolate(scan.rot90(int(turn), (1, 3))[None], self.shape[1:])
            for scan, turn in zip(batch.target, turns, strict=True)
        ])  # fmt: skip
        pair = torch.cat([features.detach(), self.encoder(rotated)], dim=1)
        return F.cross_entropy(self.auxiliary[0](pair).float(), turns.to(pair.device))

    def _survey(self, target: Cohort) -> tuple[Tensor, Tensor]:
        self.eval()
        features = self.collect(lambda x: self.activations(x).features, target)
        return features, self.classifier(features).detach().softmax(dim=1)
