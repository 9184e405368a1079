"""Dividing the scored scans into folds, and running every entry on each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..digests import fingerprint
from ..models.cohort import Cohort, LabelledCohort
from ..models.description import Description
from ..models.grid import Array
from ..models.methods.registry import METHODS
from ..models.settings import OpenSetSettings
from ..models.statistics import person_folds
from ..models.storage import ModelFolder
from ..models.variants import source_stage
from ..outputs.files import read_json
from ..outputs.names import FolderFiles
from ..session import Session
from .dispatch import run_all
from .entries import Entry
from .runs import SourceRun, TargetRun


@dataclass(frozen=True)
class Fold:
    """Scans by place: `source` to train on, `unlabelled` to adapt on, `scored` to predict."""

    repeat: int
    number: int
    source: Array
    unlabelled: Array | None
    scored: Array


@dataclass(frozen=True)
class Data:
    """Both cohorts as one entry sees them. `key` identifies their content."""

    description: Description
    source: LabelledCohort
    target: Cohort
    key: str


def make_folds(
    people: Array, labels: Array, sources: int | None, folds: int, repeats: int, seed: int
) -> list[Fold]:
    """`labels` is negative for unscored scans. With no `sources`, it is cross-validation."""
    everyone, scored = np.arange(len(people)), np.flatnonzero(labels >= 0)
    made = []
    for repeat in range(repeats):
        numbers = (
            person_folds(people[scored], labels[scored], folds, seed + repeat) if folds > 1 else 0
        )
        for number in range(folds):
            test = scored[np.broadcast_to(numbers == number, scored.shape)]
            rest = everyone[~np.isin(people, people[test])] if folds > 1 else everyone
            source, unlabelled = (rest, None) if sources is None else (np.arange(sources), rest)
            made.append(Fold(repeat, number, source, unlabelled, test))
    return made


def run_entries(
    session: Session,
    entries: Sequence[Entry],
    folds: Sequence[Fold],
    data_for: Callable[[Entry], Data],
    init: ModelFolder | None,
) -> list[list[dict[str, Any]]]:
    """What each entry stored for each fold. Whatever two of them share is done once."""
    scratch, open_set = session.work / "evaluation", session.request.open_set
    runs: dict[str, TargetRun] = {}
    stored: list[list[Path]] = []
    for entry in entries:
        data, settings = data_for(entry), entry.settings
        # Thresholds only read a prediction, so entries that differ in them share the training.
        unruled = settings.model_copy(
            update={"open_set": OpenSetSettings(score=settings.open_set.score)}
        )
        base, stage = source_stage(entry.method, settings)
        can_start = METHODS[base].can_be_pretrained(data.description.input.kind)
        start_from = init if entry.variant.pretrained and can_start else None
        stored.append([])
        for fold in folds:
            seed = session.request.random_seed + fold.repeat
            stage_key = fingerprint(
                data.key, fold.source.tolist(), base, stage, seed, start_from and start_from.digest
            )
            around = settings.extras.model_dump(exclude={"align_site", "safeguards"})
            source_key = fingerprint(stage_key, around, unruled.open_set, settings.cda.inference)
            start = SourceRun(
                data.description.model_copy(update={"method": base, "settings": unruled}),
                data.source.subset(fold.source),
                start_from.path if start_from else None,
                seed,
                session.resources.device,
                scratch / "stages" / stage_key[:16],
                scratch / "models" / source_key[:16],
            )
            adapt_on = fold.unlabelled if entry.variant.adapts else None
            key = fingerprint(
                source_key,
                entry.method,
                unruled,
                adapt_on is not None and adapt_on.tolist(),
                entry.variant.with_source,
                fold.scored.tolist(),
                open_set,
            )
            path = FolderFiles(session.request.out).log(
                f"runs/{fingerprint(key, settings.open_set)[:16]}.json"
            )
            stored[-1].append(path)
            run = runs.get(key) or TargetRun(
                start,
                start.description.model_copy(update={"method": entry.method}),
                None if adapt_on is None else data.target.subset(adapt_on),
                entry.variant.with_source,
                data.target.subset(fold.scored),
                (),
                scratch / "adapting" / key[:16],
                open_set,
            )
            runs[key] = replace(run, rules=(*run.rules, (settings.open_set, path)))

    pending = [run for run in runs.values() if not run.is_done]
    by_stage: dict[Path, dict[Path, SourceRun]] = defaultdict(dict)
    for run in pending:
        if not run.start.is_done:
            by_stage[run.start.stage][run.start.folder] = run.start
    run_all(session, [InTurn(list(group.values())) for group in by_stage.values()], "Source models")
    run_all(session, pending, "Adapting and predicting")
    return [[read_json(path) for path in paths] for paths in stored]


@dataclass(frozen=True)
class InTurn:
    """The first run trains the network, and the rest find it in their shared checkpoint."""

    runs: list[SourceRun]

    def __call__(self) -> None:
        for run in self.runs:
            run()
