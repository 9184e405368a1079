"""Scans as tensors. Only `LabelledCohort` has labels, and a target is never one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .grid import Array

# Nothing is stored about a group of fewer people than this.
SMALLEST_GROUP = 10


@dataclass(frozen=True)
class Cohort:
    """Scan i is `store[rows[i]]`, of `people[i]`. The store may be memory-mapped."""

    store: Array
    rows: Array
    people: Array
    transform: Callable[[Tensor], Tensor] | None = None

    @staticmethod
    def of(store: Array, people: Sequence[str] | None = None) -> Cohort:
        rows = np.arange(len(store))
        return Cohort(store, rows, rows.astype(str) if people is None else np.array(people))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def head_count(self) -> int:
        return len(set(self.people))

    def inputs(self, index: Array | slice, device: torch.device | str = "cpu") -> Tensor:
        """(scans, *shape) in float32."""
        batch = torch.from_numpy(np.asarray(self.store[self.rows[index]])).to(device).float()
        return self.transform(batch) if self.transform else batch

    def chunks(self, device: torch.device | str = "cpu") -> Iterator[Tensor]:
        """Every scan in order, a few megabytes at a time."""
        # A transformer's activations are a thousand times the size of a matrix.
        most = 1024 if self.store.ndim == 2 else 16
        size = int(np.clip(2**21 // self.store[0].size, 1, most))
        for start in range(0, len(self), size):
            yield self.inputs(slice(start, start + size), device)

    def subset(self, index: Array) -> Self:
        return replace(self, rows=self.rows[index], people=self.people[index])

    def through(self, transform: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, transform=transform)

    def person_weights(self) -> Array:
        """Weights under which each person counts once, however many scans they have."""
        _, person, scans = np.unique(self.people, return_inverse=True, return_counts=True)
        return np.asarray(1 / scans[person])

    def labelled(self, labels: Array, sites: Sequence[str] | None = None) -> LabelledCohort:
        return LabelledCohort(
            self.store, self.rows, self.people, self.transform,
            labels=np.asarray(labels, np.int64), sites=np.array(sites or [""] * len(self)),
        )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class LabelledCohort(Cohort):
    """A source cohort. `labels` are class numbers."""

    labels: Array
    sites: Array

    def subset(self, index: Array) -> Self:
        return replace(super().subset(index), labels=self.labels[index], sites=self.sites[index])

    def unlabelled(self) -> Cohort:
        return Cohort(self.store, self.rows, self.people, self.transform)

    def class_shares(self, classes: int) -> Array:
        totals = np.bincount(self.labels, self.person_weights(), classes)
        return np.asarray(totals / totals.sum())

    def balanced_weights(self) -> Array:
        """Weights, of mean one, under which every person and every class counts the same."""
        weights = self.person_weights()
        weights = weights / np.bincount(self.labels, weights)[self.labels]
        return np.asarray(weights / weights.mean())

    def smallest_class(self) -> int:
        """In people."""
        return min(len(set(self.people[self.labels == k])) for k in np.unique(self.labels))

    def split(self, share: float, seed: int) -> tuple[Self, Self | None]:
        """Training and held-out people, stratified by class. Too small a cohort is not split."""
        people, first = np.unique(self.people, return_index=True)
        if share == 0 or len(people) < 4 * SMALLEST_GROUP or self.smallest_class() < 6:
            return self, None
        share = max(share, SMALLEST_GROUP / len(people))
        random = np.random.default_rng(seed)
        groups = [people[self.labels[first] == k] for k in np.unique(self.labels[first])]
        # Enough of each class to keep statistics of, where it can spare them.
        least = [SMALLEST_GROUP if len(group) >= 4 * SMALLEST_GROUP else 2 for group in groups]
        chosen = [
            random.permutation(group)[: max(fewest, int(np.ceil(share * len(group))))]
            for group, fewest in zip(groups, least, strict=True)
        ]
        held = np.isin(self.people, np.concatenate(chosen))
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))
