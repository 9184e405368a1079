"""Whether the methods' own losses undo a planted site shift: python -m benchmarks.planted_shift [METHOD]

Site alignment, the linear member and the safeguards are off, and BatchNorm stays frozen. Class
shares are taken to be the source's, as the papers take them.
"""

from __future__ import annotations

import copy
import sys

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


def other_tractography(site: Site, seed: int) -> Site:
    """A tracker that favours some edges over others, by up to a factor of several."""
    gain = np.triu(np.random.default_rng(seed).normal(0, 1, site.values.shape[1:]), 1)
    return site.with_values(site.values * np.exp(gain + gain.T))


def row(method: str) -> tuple[str, float, float, float, str]:
    if method == "cda":
        source, target = load_site("t1w/ixi-guys"), load_site("t1w/ixi-hh")
        shifts = [striped(target)]
    else:
        source, target = load_site("connectome/swu4").halves()
        shifts = [other_tractography(target, seed) for seed in range(10, 15)]
    model = trained(source, method, NETWORK_ONLY)
    labelled = source.cohort(model.description).labelled(source.labels)
    shares, scores = torch.tensor(labelled.class_shares(2)).float(), []
    for shifted in shifts:
        repaired = copy.deepcopy(model)
        repaired.method.adapt(
            Domains(labelled, shifted.cohort(model.description), shares), Trainer()
        )
        scores.append([balanced_accuracy(each, shifted) for each in (model, repaired)])
    clean, (hurt, after) = balanced_accuracy(model, target), np.mean(scores, axis=0).tolist()
    return method, clean, hurt, after, f"{(after - hurt) / (clean - hurt):.0%}"


if __name__ == "__main__":
    columns = ("Method", "No shift", "Shifted", "Shifted and adapted", "Won back")
    print_table(columns, [row(method) for method in sys.argv[1:] or ("cda", "tat")])
