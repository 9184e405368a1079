"""Source-free adaptation to awkward cohorts: python -m benchmarks.safeguards [PAIR...]

Each draw is scored on its own scans, by the mean recall of the classes that it has.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from bids_app.models.adaptation import adapt_model
from bids_app.models.cohort import Cohort
from bids_app.models.grid import Array
from bids_app.models.model import Model
from bids_app.models.presets import changed
from bids_app.models.training import Trainer

from .pairs import PAIRS
from .places import print_table
from .tensors import trained

DRAWS = 20
ADAPTATION_STEPS = 40
# People of the commoner class and of the other. The classes take turns.
TARGETS = {"10 scans": (5, 5), "90:10, 50 scans": (45, 5), "One class, 40 scans": (40, 0)}


def shortened(model: Model) -> Model:
    settings = model.description.settings
    steps = round(ADAPTATION_STEPS / (1 - settings.training.source_share))
    return model.as_method(
        model.description.method, changed(settings, {"training": {"steps": steps}})
    )


def mean_recall(model: Model, cohort: Cohort, labels: Array) -> float:
    right = model.predict(cohort).probabilities.argmax(axis=1) == labels
    return float(np.mean([right[labels == k].mean() for k in np.unique(labels)]))


def rows(name: str) -> Iterator[tuple[Any, ...]]:
    source, target = PAIRS[name].sites()
    model = shortened(trained(source, PAIRS[name].method))
    everyone, random = target.cohort(model.description), np.random.default_rng(0)
    classes = [np.flatnonzero(target.labels == k) for k in (0, 1)]
    for title, sizes in TARGETS.items():
        recalls, declined = [], 0
        for draw in range(DRAWS):
            counts = sizes[::-1] if draw % 2 else sizes
            chosen = np.concatenate(
                [random.permutation(each)[:n] for each, n in zip(classes, counts, strict=True)]
            )
            cohort = everyone.subset(chosen)
            adapted = adapt_model(model, cohort, None, Trainer(seed=draw))
            recalls.append(
                [mean_recall(m, cohort, target.labels[chosen]) for m in (model, adapted)]
            )
            declined += not adapted.description.adaptation.applied
        yield f"`{name}`", title, *np.mean(recalls, axis=0).tolist(), f"{declined} of {DRAWS}"


if __name__ == "__main__":
    names = sys.argv[1:] or ("guys-hh-sex", "swu4-mrn")
    columns = ("Pair", "Target", "Unadapted", "Adapted", "Safeguard stepped in")
    print_table(columns, [row for name in names for row in rows(name)])
