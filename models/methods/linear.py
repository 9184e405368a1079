"""Regularised logistic regression, with or without z-scoring each site by its own moments."""

from __future__ import annotations

from torch import Tensor

from ..batch import Domains
from ..cohort import LabelledCohort
from ..linear import LinearClassifier
from ..settings import Settings
from ..training import Trainer
from .base import Method, Output


class Linear(Method):
    """Its features are its logits."""

    def __init__(self, shape: tuple[int, ...], classes: int, settings: Settings) -> None:
        super().__init__(shape, classes, settings)
        self.classifier = LinearClassifier(self.standardiser.mean.numel(), classes)

    def fit(self, source: LabelledCohort, trainer: Trainer) -> None:
        self.standardiser.fit(source.chunks())
        self.classifier.fit(source, self.standardiser, self.settings.extras.linear_c)

    def adapt(self, domains: Domains, trainer: Trainer) -> None:
        assert domains.target is not None
        if self.settings.comparison.site_scaling:
            self.standardiser.fit(domains.target.chunks())

    def predict(self, inputs: Tensor) -> Output:
        logits = self.classifier(self.standardiser(inputs))
        return Output(logits, logits)
