"""A method with everything around it that a model folder stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .cohort import Cohort, LabelledCohort
from .description import Description
from .grid import Array
from .linear import LinearClassifier
from .maps import PatchDiscriminator, saliency
from .methods.base import Output
from .methods.registry import method_class
from .moments import ClassGaussians
from .novelty import Novelty
from .settings import Settings
from .site_alignment import SiteAlignment


@dataclass(frozen=True)
class Predictions:
    """One row a scan. Probabilities assume that the classes are equally common."""

    probabilities: Array
    novelty: Array
    unknown: Array
    features: Array


class Model(nn.Module):
    """Takes normalised scans, (scans, *shape). Always predicts in float32."""

    member_scales: Tensor
    offset: Tensor

    def __init__(self, description: Description) -> None:
        super().__init__()
        self.description = description
        settings, spec, classes = description.settings, description.input, len(description.classes)
        self.method = method_class(description.method)(spec.shape, classes, settings)
        self.alignment = SiteAlignment(spec.shape, classes)
        self.linear = (
            LinearClassifier(spec.size, classes) if settings.extras.linear_member else None
        )
        self.register_buffer("member_scales", torch.ones(2 if self.linear else 1))
        self.register_buffer("offset", torch.zeros(classes))
        self.held_out_leads = ClassGaussians(classes, classes - 1)
        self.novelty = Novelty(settings.open_set)
        embedding = self.method.patch_embedding()
        self.discriminator = PatchDiscriminator(embedding) if embedding else None
        self.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return self.member_scales.device

    @property
    def source_shares(self) -> Tensor:
        people = torch.tensor(self.description.training.class_people).float()
        return people / people.sum()

    def describe(self, **changes: Any) -> None:
        self.description = self.description.model_copy(update=changes)

    def as_method(self, method: str, settings: Settings) -> Model:
        """This trained model, to be adapted by another method of its family or other settings."""
        if (method, settings) == (self.description.method, self.description.settings):
            return self
        with torch.random.fork_rng([]):
            torch.manual_seed(self.description.training.seed)
            other = Model(
                self.description.model_copy(update={"method": method, "settings": settings})
            )
        wanted = other.state_dict()
        shared = {
            name: value for name, value in self.state_dict().items()
            if name in wanted and wanted[name].shape == value.shape and "auxiliary" not in name
        }  # fmt: skip
        other.load_state_dict(shared, strict=False)
        return other.to(self.device)

    def fit_linear(self, source: LabelledCohort, c: float | None) -> float | None:
        return self.linear.fit(source, self.alignment.source, c, member=True) if self.linear else c

    def members(self, aligned: Tensor) -> Output:
        """Logits are (scans, members, classes), before calibration."""
        logits, features = self.method.predict(aligned)
        if (
            aligned.ndim == 5
            and self.description.settings.extras.average_flips
            and self.method.flips
        ):
            logits = (logits + self.method.predict(aligned.flip(2)).logits) / 2
        linear = [self.linear(self.alignment.source(aligned))] if self.linear else []
        return Output(torch.stack([logits, *linear], dim=1), features)

    def combine(self, member_logits: Tensor) -> Tensor:
        return (member_logits * self.member_scales[:, None]).sum(dim=1) + self.offset

    def logits(self, aligned: Tensor) -> Tensor:
        return self.combine(self.members(aligned).logits)

    @torch.no_grad()
    def scored(self, aligned: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, features and novelty scores."""
        rows = []
        for chunk in aligned:
            members, features = self.members(chunk)
            logits = self.combine(members)
            scale = self.alignment.source.scale
            scores = self.novelty.score(logits, chunk / scale, self.alignment.class_means / scale)
            rows.append((logits, features, scores))
        logits, features, scores = (torch.cat(column) for column in zip(*rows, strict=True))
        return logits, features, scores

    def predict(self, cohort: Cohort) -> Predictions:
        logits, features, scores = self.scored(map(self.alignment, cohort.chunks(self.device)))
        rank = self.novelty.rank(scores, logits)
        columns = (logits.softmax(dim=1), rank, self.novelty.is_unknown(logits, rank), features)
        return Predictions(*(column.cpu().numpy() for column in columns))

    def patches(self, chunks: Iterable[Tensor]) -> Iterator[Tensor]:
        """What the discriminator sees: patches before alignment, which would hide the site."""
        embedding = self.method.patch_embedding()
        assert embedding is not None
        return (embedding.patches(self.alignment.source(chunk)) for chunk in chunks)

    @torch.no_grad()
    def maps(self, inputs: Tensor) -> dict[str, Array]:
        """Saliency and, where the method has patches, transferability, one of each a scan."""
        inputs = inputs.to(self.device)
        baseline = self.alignment.class_means.mean(dim=0)
        maps = {"saliency": saliency(self.logits, self.alignment(inputs), baseline)}
        embedding = self.method.patch_embedding()
        if embedding and self.discriminator and self.description.map_domains:
            scores = embedding.spread(self.discriminator(next(self.patches([inputs]))))
            # Each edge of a connectome lies in two patches.
            maps["transferability"] = (scores + scores.mT) / 2 if inputs.ndim == 3 else scores
        return {name: np.asarray(values.cpu()) for name, values in maps.items()}
