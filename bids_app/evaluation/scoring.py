"""The table of figures, computed from the stored predictions and nothing else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..models.grid import Array
from ..models.metrics import Key, figures
from ..models.statistics import bootstrap_p, bootstrap_weights, holm, interval, paired_t_p

Name = tuple[str, str | None]
BASELINE: Name = ("source-only", None)
TRIVIAL = ("chance", "majority", "age-and-sex")
COLUMNS = (
    "method",
    "variant",
    "protocol",
    "metric",
    "class",
    "value",
    "sd",
    "ci_low",
    "ci_high",
    "comparator",
    "p_value",
    "p_holm",
    "p_ttest",
)


@dataclass(frozen=True)
class Stored:
    """One entry's predictions, each (repeats, scans, ...). Every scan is in one fold a repeat."""

    predictions: Array
    probabilities: Array
    novelty: Array
    folds: Array
    applied: Array


@dataclass(frozen=True)
class Estimates:
    """`value` pools each repeat's folds and averages over repeats, as does each of `draws`."""

    value: float
    draws: Array
    by_fold: Array


def title(name: Name) -> str:
    return f"{name[0]}:{name[1]}" if name[1] else name[0]


def score(
    stored: Mapping[Name, Stored],
    labels: Array,
    people: Array,
    classes: Sequence[str],
    protocol: str,
    seed: int,
) -> list[dict[str, Any]]:
    """Methods are tested against source-only, and a variant against its own method."""
    draws = bootstrap_weights(people, seed)
    estimates = {name: _estimate(each, labels, draws) for name, each in stored.items()}
    rows, families = [], defaultdict(list)
    for name, found in estimates.items():
        rival = (name[0], None) if name[1] and (name[0], None) in stored else BASELINE
        for (metric, number), own in found.items():
            low, high = interval(own.draws)
            defined = own.by_fold[np.isfinite(own.by_fold)]
            row: dict[str, Any] = {
                "method": name[0],
                "variant": name[1],
                "protocol": protocol,
                "metric": metric,
                "class": None if number is None else classes[number],
                "value": own.value,
                "sd": float(defined.std(ddof=1)) if len(defined) > 1 else None,
                "ci_low": low,
                "ci_high": high,
            }
            if (
                name != rival
                and name[0] not in TRIVIAL
                and number is None
                and np.isfinite(own.value)
            ):
                other = estimates[rival][metric, number]
                row["comparator"] = title(rival)
                row["p_value"] = bootstrap_p(own.draws - other.draws)
                row["p_ttest"] = paired_t_p(own.by_fold - other.by_fold)
                families[rival, metric].append(row)
            rows.append(row)
    for family in families.values():
        for row, corrected in zip(
            family, holm(np.array([r["p_value"] for r in family])), strict=True
        ):
            row["p_holm"] = float(corrected)
    return rows


def _estimate(stored: Stored, labels: Array, draws: Array) -> dict[Key, Estimates]:
    repeats = []
    for repeat, folds in enumerate(stored.folds):
        weights = np.concatenate(
            [draws, folds == np.unique(folds)[:, None], [np.ones(len(labels))]]
        )
        columns = (stored.predictions, stored.probabilities, stored.novelty)
        predictions, probabilities, novelty = (column[repeat] for column in columns)
        repeats.append(figures(labels, predictions, probabilities, novelty, weights))
    estimates = {}
    for key in repeats[0]:
        values = np.stack([each[key] for each in repeats])
        means = values.mean(axis=0)
        estimates[key] = Estimates(
            float(means[-1]), means[: len(draws)], values[:, len(draws) : -1].ravel()
        )
    return estimates
