"""The eight development pairs, with default settings.

python -m benchmarks.pairs [--seeds N] [PAIR...]
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bids_app
from bids_app.models.grid import Array
from bids_app.models.metrics import headline
from bids_app.models.statistics import bootstrap_weights, interval

from .peers import peer_probabilities
from .places import dataset, preprocessed, print_table, scratch
from .tensors import Site, load_site

BEST_PEER = {"t1w": "Per-site z-scores", "connectome": "No adaptation"}


@dataclass(frozen=True)
class Pair:
    name: str
    source: str
    target: str
    label: str
    use: str
    site: str | None = None

    @property
    def kind(self) -> str:
        return self.source.partition("/")[0]

    @property
    def method(self) -> str:
        return "cda" if self.kind == "t1w" else "tat"

    def evaluate(self, methods: list[str], **options: Any) -> Path:
        """The output folder. Each protocol has one, so that benchmarks share their runs."""
        if self.site:
            options["target_sites"] = self.site
        else:
            options["source_dir"] = dataset(self.source)
        if self.kind == "t1w":
            options["derivatives"] = preprocessed(self.source[4:], self.target[4:])
        out = scratch(f"pairs/{self.name}-{options.get('folds', 5)}")
        bids_app.evaluate(
            dataset(self.target),
            out,
            label_column=self.label,
            methods=methods,
            work_dir=scratch("work"),
            **options,
        )
        return out

    def sites(self) -> tuple[Site, Site]:
        source, target = (load_site(name, self.label) for name in (self.source, self.target))
        if self.site:
            here = source.table.site == self.site
            return source.where(~here), source.where(here)
        return source, target


GUYS, HH, ABIDE = "t1w/ixi-guys", "t1w/ixi-hh", "connectome/abide"
PAIRS = {
    pair.name: pair
    for pair in (
        Pair("guys-hh-sex", GUYS, HH, "sex", "tuning"),
        Pair("guys-hh-age", GUYS, HH, "age_group", "tuning"),
        Pair("hh-guys-sex", HH, GUYS, "sex", "test"),
        Pair("hh-guys-age", HH, GUYS, "age_group", "test"),
        Pair("swu4-mrn", "connectome/swu4", "connectome/mrn", "sex", "tuning"),
        Pair("abide-nyu", ABIDE, ABIDE, "diagnosis", "tuning", "NYU"),
        Pair("mrn-swu4", "connectome/mrn", "connectome/swu4", "sex", "test"),
        Pair("abide-um", ABIDE, ABIDE, "diagnosis", "test", "UM"),
    )
}


@dataclass(frozen=True)
class Scores:
    """By column: AUC, and balanced accuracy followed by its draws over the same people."""

    pair: Pair
    applied: bool
    auc: dict[str, float]
    accuracy: dict[str, Array]


def scores(pair: Pair, seeds: int) -> Scores:
    out = pair.evaluate([pair.method, f"{pair.method}:source-free"], folds=1, repeats=seeds)
    stored = pd.read_csv(out / "evaluation_predictions.tsv", sep="\t", index_col="participant_id")
    stored = stored[stored.method == pair.method].fillna({"variant": "adapted"})
    source, target = pair.sites()
    columns = [f"p_{name}" for name in np.unique(target.table[pair.label])]
    answers = {
        name: [
            rows.loc[target.table.index, columns].to_numpy()
            for _, rows in stored[stored.variant == name.lower()].groupby("repeat")
        ]
        for name in ("Unadapted", "Adapted", "Source-free")
    } | {name: [each] for name, each in peer_probabilities(source, target)}
    # One seed for a target, so that pairs which share their people share their draws.
    people = target.table.index.to_numpy()
    weights = np.concatenate([[np.ones(len(people))], bootstrap_weights(people, len(people))])

    def accuracy(probabilities: Array) -> Array:
        right = probabilities.argmax(axis=1) == target.labels
        classes = (target.labels == k for k in (0, 1))
        return np.mean([weights[:, k] @ right[k] / weights[:, k].sum(axis=1) for k in classes], 0)

    return Scores(
        pair,
        bool(stored[stored.variant != "unadapted"].adaptation_applied.all()),
        {
            name: np.mean([headline(target.labels, p)[0] for p in ps])
            for name, ps in answers.items()
        },
        {name: np.mean([accuracy(p) for p in ps], axis=0) for name, ps in answers.items()},
    )


def report(found: Sequence[Scores]) -> None:
    groups = {f"`{each.pair.name}`, {each.pair.use}": [each] for each in found}
    for kind, title in (("t1w", "T1w"), ("connectome", "Connectomes")):
        for use in ("tuning", "test", "all"):
            chosen = [s for s in found if s.pair.kind == kind and use in (s.pair.use, "all")]
            groups |= {f"**{title}, {use}**": chosen} if len(chosen) > 1 else {}
    figures, gains = [], []
    for title, group in groups.items():
        auc = pd.DataFrame(each.auc for each in group).mean()
        mean = {name: np.mean([each.accuracy[name] for each in group], 0) for name in auc.index}
        figures.append([title, *(f"{auc[name]:.3f} / {mean[name][0]:.3f}" for name in mean)])
        rivals = ("Unadapted", "Source-free", BEST_PEER[group[0].pair.kind])
        gains.append([title, *(difference(mean["Adapted"] - mean[name]) for name in rivals)])
    print_table(("Pair", *found[0].auc), figures)
    print_table(("Adapted, less", "Unadapted", "Source-free", "The best peer"), gains)
    print("Adaptation was declined on:", [each.pair.name for each in found if not each.applied])


def difference(draws: Array) -> str:
    return "{:+.3f} ({:+.2f} to {:+.2f})".format(draws[0], *interval(draws[1:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("pairs", nargs="*", default=PAIRS)
    asked = parser.parse_args()
    report([scores(PAIRS[name], asked.seeds) for name in asked.pairs])
