"""What can be had without looking at a scan: chance, the commonest class, and age and sex."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..errors import DataError, MissingInputError
from ..inputs.participants import read_column
from ..inputs.scan import Scan
from ..models.grid import Array
from ..models.novelty import entropy_bits
from .protocol import Fold

SEXES = {"f": 0.0, "female": 0.0, "m": 1.0, "male": 1.0}
FEWEST_KNOWN = 0.8


def run_baselines(
    labels: Array,
    classes: int,
    folds: Sequence[Fold],
    demographics: tuple[Array, Array] | None,
    seed: int,
) -> dict[str, list[dict[str, Any]]]:
    """In the form that runs store. `labels` are the source's."""
    random = np.random.default_rng(seed)
    outputs: dict[str, list[dict[str, Any]]] = {"chance": [], "majority": []}
    for fold in folds:
        known, count = labels[fold.source], len(fold.scored)
        guesses = random.integers(classes, size=count).tolist()
        outputs["chance"].append(
            _output(np.full((count, classes), 1 / classes)) | {"guesses": guesses}
        )
        commonest = np.eye(classes)[np.bincount(known).argmax()]
        outputs["majority"].append(_output(np.tile(commonest, (count, 1))))
        if demographics:
            source, target = demographics[0][fold.source], demographics[1][fold.scored]
            source, target = (
                np.where(np.isnan(x), np.nanmean(source, axis=0), x) for x in (source, target)
            )
            model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
            probabilities = model.fit(source, known).predict_proba(target)
            outputs.setdefault("age-and-sex", []).append(_output(probabilities))
    return outputs


def read_demographics(scans: Sequence[Scan], label_columns: Sequence[str]) -> Array | None:
    """(scans, 2), or None where they are mostly unknown or one of them is the label."""
    words = {word for column in label_columns for word in re.split(r"[\W_]+", column.casefold())}
    if words & {"age", "sex", "gender"}:
        return None
    ages = [re.fullmatch(r"(\d+([.,]\d+)?)\+?", age or "") for age in _column(scans, "age")]
    sexes = _column(scans, "sex", "gender")
    values = np.array(
        [
            [
                float(age[1].replace(",", ".")) if age else np.nan,
                SEXES.get((sex or "").casefold(), np.nan),
            ]
            for age, sex in zip(ages, sexes, strict=True)
        ]
    )
    return values if np.isfinite(values).mean(axis=0).min() >= FEWEST_KNOWN else None


def _column(scans: Sequence[Scan], *names: str) -> list[str | None]:
    for name in names:
        try:
            return read_column(scans[0].root, name, scans)
        except (DataError, MissingInputError):
            continue
    return [None] * len(scans)


def _output(probabilities: Array) -> dict[str, Any]:
    doubt = entropy_bits(torch.from_numpy(probabilities).clamp(min=1e-12).log())
    return {
        "applied": False,
        "reason": None,
        "probabilities": probabilities.tolist(),
        "novelty": doubt.tolist(),
        "unknown": [False] * len(probabilities),
    }
