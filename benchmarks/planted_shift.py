"""Undoing a planted site shift: python -m benchmarks.planted_shift [METHOD...]

Site alignment, the linear member and the safeguards are off, and BatchNorm stays frozen. Class
shares are taken to be the source's, as the papers take them.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator

import numpy as np
import torch

from bids_app.models.batch import Domains
from bids_app.models.training import Trainer

from .places import print_table
from .tensors import Site, balanced_accuracy, load_site, trained

NETWORK_ONLY = {"extras": {"align_site": False, "linear_member": False}}


def striped(site: Site) -> Site:
    """Slices that are alternately 10% brighter and darker, as interleaving can leave them."""
    return site.with_values(
        site.values * (1 + 0.1 * np.sin(1.3 * np.arange(site.values.shape[-1])))
    )


def other_tracker(source: Site, target: Site, seed: int, lean: float) -> Site:
    """Each edge's counts get a random gain, and `lean` of the difference between the classes."""
    first, second = (source.where(source.labels == k).values.mean(axis=0) + 10 for k in (0, 1))
    gain = np.triu(np.random.default_rng(seed).normal(0, 0.5 if lean else 1, first.shape), 1)
    return target.with_values(target.values * np.exp(gain + gain.T) * (second / first) ** lean)


def rows(method: str) -> Iterator[tuple[str, str, float, float, float, str]]:
    if method == "cda":
        source, target = load_site("t1w/ixi-guys"), load_site("t1w/ixi-hh")
        shifts = {"stripes": [striped(target)]}
    else:
        source, target = load_site("connectome/swu4").halves()
        shifts = {
            name: [other_tracker(source, target, n, lean * (-1) ** n) for n in range(10, 16)]
            for name, lean in (("gains that lean to a class", 1), ("larger, random gains", 0))
        }
    model = trained(source, method, NETWORK_ONLY)
    labelled = source.cohort(model.description).labelled(source.labels)
    shares, clean = torch.tensor(labelled.class_shares(2)).float(), balanced_accuracy(model, target)
    for name, sites in shifts.items():
        scores = []
        for shifted in sites:
            repaired = copy.deepcopy(model)
            repaired.method.adapt(
                Domains(labelled, shifted.cohort(model.description), shares), Trainer()
            )
            scores.append([balanced_accuracy(each, shifted) for each in (model, repaired)])
        hurt, after = np.mean(scores, axis=0).tolist()
        yield method, name, clean, hurt, after, f"{(after - hurt) / (clean - hurt):.0%}"


if __name__ == "__main__":
    cases = sys.argv[1:] or ("cda", "tat")
    columns = ("Method", "Shift", "No shift", "Shifted", "Shifted and adapted", "Won back")
    print_table(columns, [row for case in cases for row in rows(case)])
