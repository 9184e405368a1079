"""What one training step sees. Each view is drawn when first used, and then shared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .augmentation import augment
from .cohort import Cohort, LabelledCohort
from .grid import Array
from .settings import Settings, ViewSettings


@dataclass(frozen=True)
class Domains:
    """The cohorts of a run. `shares` are the classes' in the source, or estimated in the target.

    `advice` is the linear member's logits for each target scan, where the model has one. With
    `cnn_only`, the weak and strong views leave out the images that a CNN does not look at.
    """

    source: LabelledCohort | None
    target: Cohort | None
    shares: Tensor
    advice: Tensor | None = None
    cnn_only: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one scan."""
        cohort = self.source or self.target
        assert cohort is not None
        return cohort.store.shape[1:]

    @cached_property
    def class_weights(self) -> Tensor:
        """Inverse frequencies of the labels that batches will have, of mean one over scans."""
        shares = self.shares
        if self.source is not None:
            shares = torch.tensor(self.source.class_shares(len(shares))).float()
        return 1 / (len(shares) * shares.clamp(min=1e-3))

    @cached_property
    def source_odds(self) -> Tensor:
        assert self.source is not None
        return torch.from_numpy(self.source.person_weights())

    @cached_property
    def target_odds(self) -> Tensor:
        assert self.target is not None
        return torch.from_numpy(self.target.person_weights())


@dataclass
class Batch:
    """Equally many source and target scans. `progress` runs from 0 to 1 over the phase."""

    domains: Domains
    settings: Settings
    device: str
    progress: float
    logged: dict[str, list[Tensor]]

    @property
    def has_source(self) -> bool:
        return self.domains.source is not None

    @cached_property
    def source(self) -> Tensor:
        return self.view(self._plain_source, self.settings.weak)

    @cached_property
    def still_source(self) -> Tensor:
        return self.view(self._plain_source, self.settings.still)

    @cached_property
    def labels(self) -> Tensor:
        """The source scans' classes or, with no source, classes to draw stored features for."""
        if self.domains.source is None:
            size = self.settings.training.batch
            return torch.multinomial(self.domains.shares, size, replacement=True).to(self.device)
        return torch.from_numpy(self.domains.source.labels[self._source_index]).to(self.device)

    @cached_property
    def class_weights(self) -> Tensor:
        return self.domains.class_weights.to(self.device)

    @cached_property
    def target_index(self) -> Array:
        return self._draw(self.domains.target_odds)

    @cached_property
    def target(self) -> Tensor:
        """The weak view."""
        return self.view(self._plain_target, self.settings.weak)

    @cached_property
    def strong_target(self) -> Tensor:
        """The same scans as `target`."""
        return self.view(self._plain_target, self.settings.strong)

    @cached_property
    def still_target(self) -> Tensor:
        return self.view(self._plain_target, self.settings.still)

    @cached_property
    def _plain_target(self) -> Tensor:
        assert self.domains.target is not None
        return self.domains.target.inputs(self.target_index, self.device)

    def view(self, scans: Tensor, view: ViewSettings) -> Tensor:
        if self.domains.cnn_only and view is not self.settings.still:
            scans = scans[:, -1:]
        with torch.autocast(scans.device.type, enabled=False):
            return augment(scans, view, self.settings.grid.spacing_mm)

    def log(self, name: str, value: Tensor) -> None:
        self.logged[name].append(value.detach().float().mean())

    def log_shares(self, logits: Tensor) -> None:
        """The share of the batch given to each class, where a collapse shows first."""
        for number in range(logits.shape[1]):
            self.log(f"share_{number}", logits.argmax(dim=1) == number)

    @cached_property
    def _plain_source(self) -> Tensor:
        assert self.domains.source is not None
        return self.domains.source.inputs(self._source_index, self.device)

    @cached_property
    def _source_index(self) -> Array:
        return self._draw(self.domains.source_odds)

    def _draw(self, odds: Tensor) -> Array:
        size = self.settings.training.batch
        return torch.multinomial(odds, size, replacement=len(odds) < size).numpy()
