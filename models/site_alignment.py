"""Moving a site's scans onto the source's mean and spread, value by value."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from .cohort import SMALLEST_GROUP, Cohort, LabelledCohort
from .moments import Moments, Standardiser, beyond

# Matching two SDs that differ by chance only adds noise, and long tails make chance larger.
STANDARD_ERRORS = 4.0


class SiteAlignment(nn.Module):
    """Changes nothing until `fit_site`."""

    class_means: Tensor
    gain: Tensor
    offset: Tensor

    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.source = Standardiser(*shape)
        self.register_buffer("class_means", torch.zeros(classes, *shape))
        self.register_buffer("gain", torch.ones(shape))
        self.register_buffer("offset", torch.zeros(shape))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addcmul(self.offset, inputs, self.gain)

    def fit_source(self, source: LabelledCohort) -> None:
        self.source.fit(source.chunks())
        self.class_means.copy_(self.source.mean)
        if source.smallest_class() >= SMALLEST_GROUP:
            for number, mean in enumerate(self.class_means):
                members = source.subset(np.flatnonzero(source.labels == number))
                mean.copy_(Moments(*mean.shape).fit(members.chunks()).mean)

    def fit_site(self, target: Cohort, shares: Tensor) -> None:
        """Aim at the mean that the source would have with the site's class `shares`.

        Aiming at the source's own mean would erase the disease from a cohort of patients.
        """
        site = Standardiser(*self.gain.shape).fit(target.chunks()).to(self.gain.device)
        error = (0.5 / target.head_count + 0.5 / self.source.count).sqrt()
        log_ratio = (self.source.scale / site.scale).log()
        self.gain.copy_(beyond(log_ratio, STANDARD_ERRORS * error).exp())
        expected = torch.tensordot(shares.to(self.gain), self.class_means, dims=1)
        self.offset.copy_(expected - site.mean * self.gain)

    def distance(self, target: Cohort) -> float:
        """How far the site's mean is from the source's, in the SDs of a typical varying value."""
        site = Moments(*self.gain.shape).fit(self(x) for x in target.chunks(self.gain.device))
        gaps = self.source(site.mean.to(self.gain.device)).square().sum()
        return float((gaps / (self.source.sd / self.source.scale).square().sum()).sqrt())
