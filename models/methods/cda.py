"""Collaborative domain adaptation: a ViT and a CNN that teach each other."""

from __future__ import annotations

import copy

import torch
from torch import Tensor, nn

from ..batch import Batch, Domains
from ..cohort import SMALLEST_GROUP, LabelledCohort
from ..moments import ClassGaussians
from ..networks.encoders import CnnEncoder, VitEncoder
from ..networks.heads import two_layer_classifier
from ..networks.vit import PatchEmbedding
from ..settings import Backbone, Settings
from ..shares import matched_to_shares
from ..training import Phase, Rates, Update
from .base import GradientMethod, Output
from .cda_losses import discrepancy, focal_loss, pseudo_labels, teaching_loss

OTHER: dict[Backbone, Backbone] = {"vit": "cnn", "cnn": "vit"}


class Branch(nn.Module):
    """An encoder E, its classifier F, and F* and the source's features as stage 1 left them."""

    def __init__(
        self, backbone: Backbone, shape: tuple[int, ...], classes: int, settings: Settings
    ) -> None:
        super().__init__()
        network, training = settings.network, settings.training
        self.encoder = (VitEncoder if backbone == "vit" else CnnEncoder)(shape, network)
        self.is_vit = backbone == "vit"
        # A ViT with a gain for each patch relies on every patch staying where registration put it.
        self.still = self.is_vit and settings.cda.still_vit
        self.rate = training.vit_rate if backbone == "vit" else training.cnn_rate
        self.classifier = two_layer_classifier(network.features, classes)
        self.reference = copy.deepcopy(self.classifier)
        self.source_features = ClassGaussians(classes, network.features)


class Cda(GradientMethod):
    """The branches keep the paper's names, vit and cnn, even where an ablation changes one."""

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.cda = settings.cda
        self.vit, self.cnn = (Branch(b, shape, classes, settings) for b in self.cda.backbones)
        self.branches: dict[Backbone, Branch] = {"vit": self.vit, "cnn": self.cnn}
        self.encoders = [self.vit.encoder, self.cnn.encoder]
        self.classifiers = [self.vit.classifier, self.cnn.classifier]

    def predict(self, inputs: Tensor) -> Output:
        branch = self.branches[self.cda.inference]
        features = self._encode(branch, inputs)
        return Output(branch.classifier(features), features)

    def patch_embedding(self) -> PatchEmbedding | None:
        return next((e.vit.embedding for e in self.encoders if isinstance(e, VitEncoder)), None)

    def stored_features(self) -> ClassGaussians:
        return self.branches[self.cda.inference].source_features

    @property
    def views_feed_only_cnns(self) -> bool:
        return self.cda.still_vit

    def rates(self) -> Rates:
        heads = [(classifier, self.settings.training.rate) for classifier in self.classifiers]
        return [*heads, *((branch.encoder, branch.rate) for branch in self.branches.values())]

    def source_phases(self) -> list[Phase]:
        update = Update(self.source_loss, [*self.encoders, *self.classifiers])
        return [Phase("stage 1", self.settings.source_steps, [update])] * (1 in self.cda.stages)

    def after_source(self, source: LabelledCohort) -> None:
        for branch in self.branches.values():
            branch.reference.load_state_dict(branch.classifier.state_dict())
            if source.smallest_class() >= SMALLEST_GROUP:
                features = self.collect(lambda x, b=branch: self._encode(b, x), source)  # type: ignore[misc]
                branch.source_features.fit(features, torch.from_numpy(source.labels))

    def adaptation_phases(self, domains: Domains) -> list[Phase]:
        consolidator = self.branches[OTHER[self.cda.explorer]]
        students = [self.branches[OTHER[teacher]] for teacher in self.cda.teachers]
        if self.cda.interleave:
            students = list(self.branches.values())
        taught = [part for branch in students for part in (branch.encoder, branch.classifier)]
        stages = {
            2: [
                Update(self.exploration_loss, self.classifiers),
                Update(self.consolidation_loss, [consolidator.encoder]),
            ],
            3: [Update(self.collaboration_loss, taught)],
        }
        chosen = {number: stages[number] for number in stages if number in self.cda.stages}
        steps = self.settings.adaptation_steps
        if self.cda.interleave and len(chosen) == 2:
            return [Phase("stages 2 and 3", steps, [*stages[2], *stages[3]])]
        if not self.cda.interleave:
            steps = max(1, steps // 2)
        return [Phase(f"stage {number}", steps, updates) for number, updates in chosen.items()]

    def source_loss(self, batch: Batch) -> Tensor:
        """Eq. 1, for both branches."""
        return self._supervision(self.vit, batch) + self._supervision(self.cnn, batch)

    def exploration_loss(self, batch: Batch) -> Tensor:
        """Eq. 3: the classifiers disagree on the target while staying right on the source."""
        return self.source_loss(batch) - self._disagreement(self.cda.explorer, batch)

    def consolidation_loss(self, batch: Batch) -> Tensor:
        """Eq. 4: the other encoder moves the target to where the classifiers agree."""
        name = OTHER[self.cda.explorer]
        loss = self._disagreement(name, batch)
        if self.cda.interleave and 3 not in self.cda.stages:
            loss = loss + self._supervision(self.branches[name], batch)
        return loss

    def collaboration_loss(self, batch: Batch) -> Tensor:
        """Eqs. 7 and 8: each teacher labels the weak view for the other branch's strong view."""
        losses = [self.source_loss(batch)] if self.cda.interleave else []
        for teacher in self.cda.teachers:
            labels, accepted = self._pseudo_labels(teacher, batch)
            student = self.branches[OTHER[teacher]]
            view = batch.still_target if student.still else batch.strong_target
            logits = student.classifier(self._encode(student, view))
            losses.append(teaching_loss(logits, labels, accepted))
            batch.log(f"{teacher}_accepted", accepted)
        return torch.stack(losses).sum()

    def _encode(self, branch: Branch, inputs: Tensor) -> Tensor:
        features: Tensor = branch.encoder(self.standardiser(inputs) if branch.is_vit else inputs)
        return features

    def _encode_weak(self, branch: Branch, batch: Batch) -> Tensor:
        return self._encode(branch, batch.still_target if branch.still else batch.target)

    def _supervision(self, branch: Branch, batch: Batch) -> Tensor:
        if batch.has_source:
            features = self._encode(branch, batch.still_source if branch.still else batch.source)
        else:
            features = branch.source_features.sample(batch.labels)
        # Stage 2 feeds each classifier the other encoder's features, which mean nothing to it
        # unless it has learned them too.
        heads = self.classifiers if self.cda.shared_classifiers else [branch.classifier]
        losses = [
            focal_loss(head(features), batch.labels, batch.class_weights, self.cda.focal_gamma)
            for head in heads
        ]
        return torch.stack(losses).mean()

    def _disagreement(self, name: Backbone, batch: Batch) -> Tensor:
        features = self._encode_weak(self.branches[name], batch)
        logits = {key: branch.classifier(features) for key, branch in self.branches.items()}
        if name == self.cda.inference and not (self.cda.interleave and 3 in self.cda.stages):
            batch.log_shares(logits[name])
        return discrepancy(logits["vit"], logits["cnn"])

    @torch.no_grad()
    def _pseudo_labels(self, name: Backbone, batch: Batch) -> tuple[Tensor, Tensor]:
        teacher = self.branches[name]
        modes = {layer: layer.training for layer in teacher.modules()}
        teacher.eval()
        features = self._encode_weak(teacher, batch)
        logits = [head(features).float() for head in (teacher.reference, teacher.classifier)]
        for layer, training in modes.items():
            layer.training = training
        if name == self.cda.inference:
            batch.log_shares(logits[1])
        if batch.domains.advice is not None:
            logits = [each + batch.domains.advice[batch.target_index] for each in logits]
        if self.cda.debias:
            logits = [matched_to_shares(each, batch.domains.shares) for each in logits]
        reference, current = (each.softmax(dim=1) for each in logits)
        threshold = self.cda.vit_threshold if name == "vit" else self.cda.cnn_threshold
        return pseudo_labels(reference, current, self.cda.jsd_limit, threshold)
