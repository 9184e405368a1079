"""What every method is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..batch import Domains
from ..cohort import Cohort, LabelledCohort
from ..moments import ClassGaussians, Standardiser
from ..networks.vit import PatchEmbedding
from ..settings import Settings
from ..training import Phase, Rates, Trainer


class Output(NamedTuple):
    """`logits` are (scans, classes), for equal class shares; `features` are (scans, width)."""

    logits: Tensor
    features: Tensor


class Method(nn.Module, ABC):
    """Learns from a labelled source, adapts to an unlabelled target, and predicts.

    All that it learns must be in its `state_dict`, which is what a model folder stores.
    """

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__()
        self.shape, self.classes, self.settings = shape, classes, settings
        self.standardiser = Standardiser(*shape)

    @abstractmethod
    def fit(self, source: LabelledCohort, trainer: Trainer) -> None: ...

    @abstractmethod
    def adapt(self, domains: Domains, trainer: Trainer) -> None: ...

    @abstractmethod
    def predict(self, inputs: Tensor) -> Output:
        """For (scans, *shape). A scan's output never depends on the others."""

    @property
    def flips(self) -> bool:
        """Whether it was trained to treat a volume and its mirror image alike."""
        return False

    def patch_embedding(self) -> PatchEmbedding | None:
        """The patches that transferability is mapped over, where the method has any."""
        return None

    def stored_features(self) -> ClassGaussians | None:
        """The distribution of the source's `Output.features`, where the method keeps it."""
        return None

    def collect(self, function: Callable[[Tensor], Tensor], cohort: Cohort) -> Tensor:
        """`function` of every scan, without gradients."""
        with torch.no_grad():
            return torch.cat([function(x) for x in cohort.chunks(self.standardiser.mean.device)])


class GradientMethod(Method):
    """A method that trains a network, by handing phases to the shared loop."""

    @abstractmethod
    def rates(self) -> Rates:
        """Each trainable part with its learning rate."""

    @abstractmethod
    def source_phases(self) -> list[Phase]: ...

    @abstractmethod
    def adaptation_phases(self, domains: Domains) -> list[Phase]: ...

    @property
    def flips(self) -> bool:
        return self.settings.weak.flip

    @property
    def standardises(self) -> bool:
        return self.settings.network.standardise

    @property
    def views_feed_only_cnns(self) -> bool:
        return False

    def after_source(self, source: LabelledCohort) -> None:
        """Keep whatever adaptation will need of the source stage."""

    def after_adaptation(self) -> None:
        """Drop whatever adaptation kept about single scans."""

    def fit(self, source: LabelledCohort, trainer: Trainer) -> None:
        if self.standardises:
            self.standardiser.fit(source.chunks())
        domains = Domains(source, None, torch.tensor(source.class_shares(self.classes)).float())
        self._run(self.source_phases(), domains, trainer)
        self.after_source(source)

    def adapt(self, domains: Domains, trainer: Trainer) -> None:
        self._run(self.adaptation_phases(domains), domains, trainer)
        self.after_adaptation()

    def _run(self, phases: list[Phase], domains: Domains, trainer: Trainer) -> None:
        self.requires_grad_(False).eval()
        domains = replace(domains, cnn_only=self.views_feed_only_cnns)
        for phase in phases:
            trainer.run(self, self.rates(), phase, domains, self.settings)
