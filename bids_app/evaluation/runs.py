"""The units of work of an evaluation. Neither has a field that could hold a target's label."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..models.adaptation import adapt_model
from ..models.cohort import Cohort, LabelledCohort
from ..models.description import Description
from ..models.fitting import train_model
from ..models.methods.registry import METHODS
from ..models.model import Model
from ..models.settings import OpenSetSettings
from ..models.storage import open_model
from ..models.training import Trainer
from ..models.weights import load_model
from ..outputs.files import replacing, write_json
from ..source_model import install_model


@dataclass(frozen=True)
class SourceRun:
    """Trains one source model into `folder`. Runs with one `stage` folder share their network."""

    description: Description
    source: LabelledCohort
    init: Path | None
    seed: int
    device: str
    stage: Path
    folder: Path

    @property
    def is_done(self) -> bool:
        return METHODS[self.description.method].keeps_rows or self.folder.exists()

    def train(self) -> Model:
        trainer = Trainer(self.device, self.seed, self.stage)
        return train_model(self.description, self.source, trainer, self.init)

    def model(self) -> Model:
        return (
            load_model(open_model(self.folder), self.device)
            if self.folder.exists()
            else self.train()
        )

    def __call__(self) -> None:
        model = self.train()
        install_model(model, model.description, self.folder)


@dataclass(frozen=True)
class TargetRun:
    """Adapts on `unlabelled`, if any, and stores the predictions for `scored` under each rule."""

    start: SourceRun
    description: Description
    unlabelled: Cohort | None
    with_source: bool
    scored: Cohort
    rules: tuple[tuple[OpenSetSettings, Path], ...]
    checkpoints: Path
    open_set: bool

    @property
    def is_done(self) -> bool:
        return all(path.exists() for _, path in self.rules)

    def __call__(self) -> None:
        start = self.start
        model = start.model().as_method(self.description.method, self.description.settings)
        if self.unlabelled is not None:
            trainer = Trainer(start.device, start.seed, self.checkpoints)
            source = start.source if self.with_source else None
            model = adapt_model(
                model, self.unlabelled, source, trainer, init=start.init, open_set=self.open_set
            )
        adaptation = model.description.adaptation
        for rule, path in self.rules:
            model.novelty.settings = rule
            predictions = model.predict(self.scored)
            content = {
                "applied": bool(adaptation and adaptation.applied),
                "reason": adaptation and adaptation.reason,
                "probabilities": predictions.probabilities.tolist(),
                "novelty": predictions.novelty.tolist(),
                "unknown": predictions.unknown.tolist(),
            }
            write_json(path, content)
        shutil.rmtree(self.checkpoints, ignore_errors=True)


class SharedArray:
    """A saved array that is sent to another process as its path, and mapped there."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[object, tuple[Path, str]]:
        return np.load, (self.path, "r")


def shareable(cohort: Cohort, path: Path) -> Cohort:
    """The same cohort, to be used once it has been sent to a worker."""
    with replacing(path) as partial:
        np.save(partial, cohort.store)
    return replace(cohort, store=SharedArray(path))  # type: ignore[arg-type]
